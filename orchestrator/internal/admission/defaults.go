package admission

import (
	"context"
	"encoding/json"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// upgradeConfig is the value of Harvester's upgrade-config Setting.
type upgradeConfig struct {
	ImagePreloadOption struct {
		Strategy struct {
			Type        string `json:"type"`
			Concurrency int    `json:"concurrency"`
		} `json:"strategy"`
	} `json:"imagePreloadOption"`
	NodeUpgradeOption struct {
		Strategy struct {
			Mode       string   `json:"mode"`
			PauseNodes []string `json:"pauseNodes"`
		} `json:"strategy"`
	} `json:"nodeUpgradeOption"`
	RestoreVM bool `json:"restoreVM"`
}

// Default fills the unset fields of a new plan from the upgrade-config Setting, which is
// ignored when it is missing or invalid.
func Default(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) error {
	text, err := harvester.SettingValue(ctx, reader, "upgrade-config")
	if err != nil {
		return err
	}
	var config upgradeConfig
	if valid := json.Unmarshal([]byte(text), &config) == nil; !valid {
		return nil
	}
	spec := &plan.Spec
	if spec.RestoreVM == nil {
		spec.RestoreVM = &config.RestoreVM
	}
	if spec.ImagePreloadOption == nil || spec.ImagePreloadOption.Concurrency == nil {
		strategy := config.ImagePreloadOption.Strategy
		byType := map[string]int{"skip": -1, "sequential": 1, "parallel": strategy.Concurrency}
		if concurrency, known := byType[strategy.Type]; known {
			spec.ImagePreloadOption = &upgradeplan.ImagePreloadOption{Concurrency: &concurrency}
		}
	}
	// A user who writes an empty pauseNodes list wants no node paused, so only nil gets the default.
	if strategy := config.NodeUpgradeOption.Strategy; strategy.Mode == "manual" && spec.PauseNodes() == nil {
		nodes, err := harvester.ListNodes(ctx, reader)
		if err != nil {
			return err
		}
		paused := slices.DeleteFunc(nodes.Names(), func(name string) bool {
			return len(strategy.PauseNodes) > 0 && !slices.Contains(strategy.PauseNodes, name)
		})
		spec.NodeUpgradeOption = &upgradeplan.NodeUpgradeOption{PauseNodes: paused}
	}
	return nil
}
