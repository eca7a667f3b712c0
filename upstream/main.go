// Command upstream runs parts of Harvester and Rancher, unchanged, against the API server of a
// kubeconfig. The tests of `make test-upstream` start it beside our manager.
//
// It is a module of its own because Harvester pins an older Kubernetes than ours, and so that no
// user of our packages has to download Harvester.
//
//	upstream controllers KUBECONFIG
//	upstream webhook KUBECONFIG ADDRESS CERTIFICATE_DIR API_SERVER_IP
//	upstream record-vms KUBECONFIG NODE UPGRADE
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/harvester/harvester/pkg/upgradehelper/vmlivemigratedetector"
	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var errUsage = errors.New("wrong arguments; the comment in upstream/main.go lists the right ones")

func main() {
	if len(os.Args) < 3 {
		log.Fatal(errUsage)
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, verb, kubeconfig string, args []string) error {
	cluster, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	cluster.QPS, cluster.WarningHandler = -1, rest.NoWarnings{}
	switch {
	case verb == "controllers" && len(args) == 0:
		// The debug log tells a test when a controller has looked at an object and left it alone.
		logrus.SetLevel(logrus.DebugLevel)
		if err := startControllers(ctx, cluster); err != nil {
			return err
		}
		fmt.Println("The controllers are ready.")
		select {}
	case verb == "webhook" && len(args) == 3:
		return validators{cluster: cluster, apiServerIP: args[2]}.serve(args[0], args[1])
	case verb == "record-vms" && len(args) == 2:
		return recordVMs(ctx, kubeconfig, args[0], args[1])
	}
	return errUsage
}

// recordVMs does what the pre-drain script does before it stops the VMs that cannot migrate.
// Stopping them takes KubeVirt's own API server, which cannot run here.
func recordVMs(ctx context.Context, kubeconfig, node, upgrade string) error {
	detector := vmlivemigratedetector.NewVMLiveMigrateDetector(vmlivemigratedetector.DetectorOptions{
		KubeConfigPath: kubeconfig, NodeName: node, Upgrade: upgrade,
	})
	if err := detector.Init(); err != nil {
		return err
	}
	return detector.Run(ctx)
}
