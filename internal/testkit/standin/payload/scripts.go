//go:build cluster

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

const fleetAPI = "/namespaces/fleet-local/"

// upgrade holds what every script reads from the repo when it starts.
type upgrade struct {
	// owner refers to the Upgrade or UpgradePlan called name, in JSON.
	name, owner string
	repoURL     string
	release     struct{ Harvester, OS, Kubernetes string }
	bundle      struct {
		Images map[string][]struct{ List, Archive string }
	}
}

type condition struct{ Type, Status string }

func open(profile profile) (*upgrade, error) {
	name := requireEnv(profile.nameVariable)
	var object struct {
		APIVersion, Kind string
		Metadata         struct{ UID string }
		Status           struct{ PreviousVersion string }
	}
	if err := kubernetes(fmt.Sprintf(profile.objectPath, name), "", &object); err != nil {
		return nil, err
	}
	if object.Status.PreviousVersion == "" {
		return nil, errors.New("status.previousVersion is empty, so no migration can be chosen")
	}

	repo := fmt.Sprintf(profile.repoName, name)
	u := &upgrade{name: name, repoURL: "http://" + repo + ".harvester-system/harvester-iso"}
	u.owner = fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}`, object.APIVersion, object.Kind, name, object.Metadata.UID)
	waitFor(func() error {
		var deployment struct {
			Status struct{ Conditions []condition }
		}
		if err := kubernetes("/apis/apps/v1/namespaces/harvester-system/deployments/"+repo, "", &deployment); err != nil {
			return err
		}
		if !slices.Contains(deployment.Status.Conditions, condition{"Available", "True"}) {
			return fmt.Errorf("deployment %s is not available", repo)
		}
		_, err := curl(u.repoURL + "/harvester-release.yaml")
		return err
	})
	return u, errors.Join(u.read("/harvester-release.yaml", &u.release), u.read("/bundle/metadata.yaml", &u.bundle))
}

func (u *upgrade) read(path string, document any) error {
	body, err := download(u.repoURL + path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(body, document)
}

// manifests stands in for upgrade_manifests.sh. It also sets server-version, which Harvester's
// new controller does on a real cluster.
func (u *upgrade) manifests() error {
	for _, agent := range u.bundle.Images["agent"] {
		// The archive's path starts with a slash. The real scripts send this double slash too.
		if _, err := download(u.repoURL + "/bundle/" + agent.Archive); err != nil {
			return err
		}
	}
	chart := "/apis/management.cattle.io/v3" + fleetAPI + "managedcharts/harvester"
	return errors.Join(
		kubernetes(chart, `{"spec":{"paused":true}}`, nil),
		kubernetes("/apis/harvesterhci.io/v1beta1/settings/server-version", fmt.Sprintf(`{"value":%q}`, u.release.Harvester), nil),
		kubernetes(chart, `{"spec":{"paused":null}}`, nil),
	)
}

// node stands in for upgrade_node.sh. A test makes a step fail by creating /etc/fail-TYPE on the node.
func (u *upgrade) node(step string) error {
	node := requireEnv("HARVESTER_UPGRADE_NODE_NAME")
	if _, err := os.Stat("/dev/kmsg"); err != nil {
		return fmt.Errorf("the container is not privileged: %w", err)
	}
	if step != "post-drain" {
		if err := u.stopPinnedVMs(node); err != nil {
			return err
		}
	}
	if cause, err := os.ReadFile("/host/etc/fail-" + step); err == nil {
		return errors.New(string(cause))
	}
	switch step {
	case "pre-drain":
		waitFor(func() error { return setDrainTaint(node, true) })
		awaitVMsGone(node)
		return nil
	case "post-drain":
		waitFor(func() error { return setDrainTaint(node, false) })
	case "single-node-upgrade":
		awaitVMsGone(node)
		patch := fmt.Sprintf(`{"spec":{"kubernetesVersion":%q}}`, u.release.Kubernetes)
		if err := kubernetes("/apis/provisioning.cattle.io/v1"+fleetAPI+"clusters/local", patch, nil); err != nil {
			return err
		}
	default:
		return fmt.Errorf("the stand-in does not support the step %q", step)
	}
	return errors.Join(u.removeStagedArchives(), u.upgradeOS())
}

func setDrainTaint(name string, present bool) error {
	type taint struct {
		Key    string `json:"key"`
		Value  string `json:"value,omitempty"`
		Effect string `json:"effect"`
	}
	var node struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Spec struct {
			Taints []taint `json:"taints"`
		} `json:"spec"`
	}
	if err := kubernetes("/api/v1/nodes/"+name, "", &node); err != nil {
		return err
	}
	draining := taint{"kubevirt.io/drain", "draining", "NoSchedule"}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t taint) bool { return t == draining })
	if present {
		node.Spec.Taints = append(node.Spec.Taints, draining)
	}
	patch, err := json.Marshal(node)
	if err != nil {
		return err
	}
	return kubernetes("/api/v1/nodes/"+name, string(patch), nil)
}

// removeStagedArchives removes the archives that RKE2 no longer needs after its upgrade.
func (u *upgrade) removeStagedArchives() (err error) {
	for _, rke2 := range u.bundle.Images["rke2"] {
		for _, file := range []string{rke2.Archive, rke2.List} {
			err = errors.Join(err, os.RemoveAll("/host/var/lib/rancher/rke2/agent/images/"+filepath.Base(file)))
		}
	}
	return err
}

// upgradeOS installs the OS for the next boot and leaves the unit that reboots the node.
func (u *upgrade) upgradeOS() error {
	requireEnv("HARVESTER_UPGRADE_POD_NAME")
	wanted := fmt.Sprintf("PRETTY_NAME=%q\n", u.release.OS)
	if running, err := os.ReadFile("/host/etc/os-release"); err != nil || string(running) == wanted {
		return err
	}
	if _, err := download(u.repoURL + "/rootfs.squashfs"); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("/host/etc/os-release.next", []byte(wanted), 0o644),
		os.WriteFile("/host/etc/reboot-unit", []byte(requireEnv("STANDIN_REBOOT_UNIT")), 0o644),
	)
}
