//go:build cluster

// Command payload stands in for the scripts of rancher/harvester-upgrade (profile iso) and
// rancher/harvester-upgrade-toolkit (profile toolkit). It needs the same privileges and variables,
// and sends the same requests to the API server and the repo, but changes only VMs and the node's OS name.
// Each script of the image passes it its own name and arguments, STANDIN_PROFILE and STANDIN_REBOOT_UNIT.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// profile is what differs between the two images.
type profile struct {
	nameVariable string
	// objectPath and repoName are formats that take the upgrade's name.
	objectPath, repoName string
}

var profiles = map[string]profile{
	"iso": {
		"HARVESTER_UPGRADE_NAME",
		"/apis/harvesterhci.io/v1beta1/namespaces/harvester-system/upgrades/%s", "upgrade-repo-%s",
	},
	"toolkit": {
		"HARVESTER_UPGRADEPLAN_NAME",
		"/apis/management.harvesterhci.io/v1beta1/upgradeplans/%s", "%s-repo",
	},
}

func main() {
	script, args := filepath.Base(os.Args[1]), os.Args[2:]
	err := run(script, args)
	for err != nil && script == "do_upgrade_node.sh" {
		log.Printf("%v; trying again in 10 minutes", err)
		time.Sleep(10 * time.Minute)
		err = run(script, args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(script string, args []string) error {
	if !strings.HasSuffix(script, ".sh") {
		return restoreVMs(args)
	}
	if os.Geteuid() != 0 {
		return errors.New("the scripts must run as root")
	}
	upgrade, err := open(profiles[os.Getenv("STANDIN_PROFILE")])
	if err != nil {
		return err
	}
	if script == "upgrade_manifests.sh" {
		return upgrade.manifests()
	}
	if len(args) != 1 {
		return fmt.Errorf("usage: %s TYPE", script)
	}
	return upgrade.node(args[0])
}

func requireEnv(name string) string {
	value := os.Getenv(name)
	if value == "" {
		log.Fatalf("%s is not set", name)
	}
	return value
}
