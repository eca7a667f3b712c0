package workload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestName(t *testing.T) {
	a := func(n int) string { return strings.Repeat("a", n) }
	assert.Equal(t, "up-repo", Name("up", "repo"))
	assert.Equal(t, a(63), Name(a(63)))
	assert.Equal(t, a(57)+"-ffe05", Name(a(64)))
	assert.Equal(t, a(56)+"-ec85e3", Name(a(56)+"."+strings.Repeat("b", 20)))
}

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
