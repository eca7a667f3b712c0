//go:build cluster

package main

import (
	"errors"
	"fmt"
	"log"
	"strings"
)

const configMaps = "/api/v1/namespaces/harvester-system/configmaps"

type instance struct {
	Metadata struct{ Namespace, Name string }
	Spec     struct{ NodeSelector map[string]string }
}

func instancesOn(node string) ([]instance, error) {
	var list struct{ Items []instance }
	err := kubernetes("/apis/kubevirt.io/v1/virtualmachineinstances?labelSelector=kubevirt.io/nodeName="+node, "", &list)
	return list.Items, err
}

// stopPinnedVMs stands in for vm-live-migrate-detector. Like it, it replaces the node's list with the
// VMs that it finds running now, so a second attempt forgets those that the first has stopped.
func (u *upgrade) stopPinnedVMs(node string) error {
	instances, err := instancesOn(node)
	if err != nil {
		return err
	}
	var pinned []string
	for _, vmi := range instances {
		if len(vmi.Spec.NodeSelector) > 0 {
			pinned = append(pinned, vmi.Metadata.Namespace+"/"+vmi.Metadata.Name)
		}
	}
	name, data := u.name+"-restore-vm", fmt.Sprintf(`"data":{%q:%q}`, node, strings.Join(pinned, ","))
	if kubernetes(configMaps+"/"+name, "{"+data+"}", nil) != nil {
		if err := create(configMaps, fmt.Sprintf(`{"metadata":{"name":%q,"ownerReferences":[%s]},%s}`, name, u.owner, data)); err != nil {
			return err
		}
	}
	return setRunStrategy(pinned, "Halted")
}

// awaitVMsGone waits without end, as the scripts do, and does not set the drain taint again.
func awaitVMsGone(node string) {
	waitFor(func() error {
		instances, err := instancesOn(node)
		if err == nil && len(instances) > 0 {
			return fmt.Errorf("%d VMs still run on %s", len(instances), node)
		}
		return err
	})
}

// restoreVMs stands in for the helper's `restore-vm --node NODE --upgrade NAME`.
func restoreVMs(args []string) error {
	if len(args) != 5 || args[0] != "restore-vm" || args[1] != "--node" || args[3] != "--upgrade" {
		return fmt.Errorf("the stand-in does not support the arguments %q", args)
	}
	var list struct{ Data map[string]string }
	if err := kubernetes(configMaps+"/"+args[4]+"-restore-vm", "", &list); err != nil {
		return err
	}
	return setRunStrategy(strings.FieldsFunc(list.Data[args[2]], func(r rune) bool { return r == ',' }), "RerunOnFailure")
}

// setRunStrategy takes the place of KubeVirt's subresources stop and start.
func setRunStrategy(vms []string, strategy string) (err error) {
	for _, vm := range vms {
		log.Printf("VM %s: %s", vm, strategy)
		namespace, name, _ := strings.Cut(vm, "/")
		path := "/apis/kubevirt.io/v1/namespaces/" + namespace + "/virtualmachines/" + name
		err = errors.Join(err, kubernetes(path, fmt.Sprintf(`{"spec":{"runStrategy":%q}}`, strategy), nil))
	}
	return err
}
