package manifests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestLongNodeNamesAndOddVersionsGiveValidObjects(t *testing.T) {
	plan := &upgradeplan.UpgradePlan{Spec: upgradeplan.Spec{Version: "v1.8.0+build/7+"}, Status: upgradeplan.Status{Version: &upgradeplan.ISO{}}}
	plan.Name = strings.Repeat("p", 29)
	builder := Builder{Plan: plan, Payload: upgradeplan.PayloadToolkit}
	assert.Empty(t, validation.IsValidLabelValue(builder.ISOImage().Spec.DisplayName))

	host := strings.Repeat("rack-1.", 10)
	one, other := builder.NodeUpgradeJob(PreDrain, host+"a"), builder.NodeUpgradeJob(PreDrain, host+"b")
	assert.NotEqual(t, one.Name, other.Name)
	assert.Empty(t, validation.IsDNS1123Subdomain(one.Name))
	assert.Empty(t, validation.IsValidLabelValue(one.Name))
	assert.Empty(t, validation.IsValidLabelValue(one.Labels[LabelNode]))
	assert.Equal(t, host+"a", one.Spec.Template.Spec.NodeName)
}
