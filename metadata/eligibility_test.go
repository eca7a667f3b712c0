package metadata

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each field lists alternatives, and every combination is tried.
type guardCase struct {
	current, target, minimum string
	eligible                 bool
	rule                     Rule
}

func checkGuard(t *testing.T, cases []guardCase) {
	t.Helper()
	for _, c := range cases {
		for current := range strings.SplitSeq(c.current, " ") {
			for target := range strings.SplitSeq(c.target, " ") {
				verdict := CheckEligibility(Upgrade{Current: current, Target: target, Minimum: c.minimum})
				assert.Equal(t, c.eligible, verdict.Eligible, "%s to %s", current, target)
				assert.Equal(t, c.rule, verdict.Rule, "%s to %s", current, target)
				assert.NotContains(t, verdict.Reason, "%!")
			}
		}
	}
}

func TestVerdictsOfHarvestersGuard(t *testing.T) {
	checkGuard(t, []guardCase{
		{"v1.7.1 1.7.1 v1.7.0", "v1.8.0", "v1.7.0", true, RuleUpgrade},
		{"v1.6.1", "v1.8.0 v1.8.0-rc1", "v1.7.0", false, RuleBelowMinimum},
		{"v1.8.0 v1.8.0+build", "v1.8.0", "v1.7.0", true, RuleSameVersion},
		{"v1.8.1", "v1.8.0", "v1.7.0", false, RuleDowngrade},
		{"v1.7.1", "v1.8.0-rc1 v1.8.0-rc5", "v1.7.0", true, RuleUpgrade},
		{"v1.8.0-rc1", "v1.8.0-rc2 v1.8.0", "v1.7.0", true, RuleUpgrade},
		{"v1.8.0-rc2 v1.8.0", "v1.8.0-rc1", "v1.7.0", false, RuleDowngrade},
		{"v1.8.0-rc9", "v1.8.0-rc10", "v1.7.0", false, RuleDowngrade},
		{"v1.8.0-rc1 v1.8.0-rc5", "v1.8.1", "v1.7.0", false, RulePrereleaseCross},
		{"v1.7.1-rc1", "v1.8.0", "v1.7.0", false, RulePrereleaseCross},
		{"v1.7.0-rc1", "v1.8.0", "v1.7.0", false, RuleBelowMinimum},
		{"v1.8.1 v1.7-head", "v1.8-head f024f49a", "", true, RuleDevTarget},
		{"v1.7-head", "v1.8.0", "v1.7.0", false, RuleDevCurrent},
		{"v1.5.0", "v1.8.0 v1.9.0", "", true, RuleUpgrade},
		{"v1.9.0-dev-20260705", "v1.9.0-rc1", "v1.8.0", true, RuleUpgrade},
		{"v1.9.0-rc1", "v1.9.0-dev-20260705", "", false, RuleDowngrade},
		{"v1.7.1", "v1.8.0", "v1.7", false, RuleIncomparableMinimum},
		{"", "v1.8.0", "v1.7.0", false, RuleInvalidVersion},
		{"v1.7.1", "", "v1.7.0", false, RuleInvalidVersion},
		{"v1.8.0-rc5", "v1.8.0", "v1.7.0", true, RuleUpgrade},
		{"v1.8.0", "v1.8.0", "v1.9.0", true, RuleSameVersion},
		{"v1.7.1", "master-head", "v1.9.0", true, RuleDevTarget},
		{"v1.8-head", "v1.8.0", "", false, RuleDevCurrent},
		{"v1.8.0", "v1.8.0-rc5", "v1.7.0", false, RuleDowngrade},
		{"v1.8.1-rc1", "v1.8.1", "v1.8.1", false, RuleBelowMinimum},
	})
	assert.True(t, CheckEligibility(Upgrade{Current: "v1.7-head", Target: "v1.8.0", Minimum: "v1.7.0", AllowDevCurrent: true}).Eligible)
}

func TestDocumentedUpgradePaths(t *testing.T) {
	for _, path := range []struct{ targets, minimum, sources, tooOld string }{
		{"v1.3.1", "v1.2.2", "v1.2.2 v1.3.0", "v1.2.1"},
		{"v1.3.2", "v1.3.1", "v1.3.1", "v1.3.0"},
		{"v1.4.0", "v1.3.2", "v1.3.2", "v1.3.1"},
		{"v1.4.1", "v1.4.0", "v1.4.0", "v1.3.2"},
		{"v1.4.2", "v1.4.1", "v1.4.1", "v1.4.0"},
		{"v1.4.3", "v1.4.1", "v1.4.1 v1.4.2", "v1.4.0"},
		{"v1.5.0", "v1.4.2", "v1.4.2 v1.4.3", "v1.4.1"},
		{"v1.5.1 v1.5.2", "v1.4.2", "v1.4.2 v1.4.3 v1.5.0", "v1.4.1"},
		{"v1.6.0", "v1.5.0", "v1.5.0 v1.5.1 v1.5.2", "v1.4.3"},
		{"v1.6.1", "v1.5.0", "v1.5.0 v1.5.1 v1.5.2 v1.6.0", "v1.4.3"},
		{"v1.7.0 v1.7.1", "v1.6.0", "v1.6.0 v1.6.1", "v1.5.2"},
		{"v1.8.0 v1.8.1", "v1.7.0", "v1.7.0 v1.7.1", "v1.6.1"},
		{"v1.9.0-rc6", "v1.8.0", "v1.8.0 v1.8.1", "v1.7.1"},
	} {
		checkGuard(t, []guardCase{
			{path.sources, path.targets, path.minimum, true, RuleUpgrade},
			{path.tooOld, path.targets, path.minimum, false, RuleBelowMinimum},
		})
	}
}

func TestOnlyAFalseDowngradeIsExplained(t *testing.T) {
	assert.Contains(t, CheckEligibility(Upgrade{Current: "v1.8.0-rc9", Target: "v1.8.0-rc10"}).Reason, "puts rc10 before rc9")
	assert.Equal(t, "v1.8.0-rc2 to v1.8.0-rc1 is a downgrade", CheckEligibility(Upgrade{Current: "v1.8.0-rc2", Target: "v1.8.0-rc1"}).Reason)
}

func TestCompareVersionsOrdersNumbersInPrereleasesByValue(t *testing.T) {
	ordered := []string{
		"v1.7.1", "v1.8.0-dev-20260901", "v1.8.0-rc1", "v1.8.0-rc2", "v1.8.0-rc2-hotfix", "v1.8.0-rc9", "v1.8.0-rc10",
		"v1.8.0-rc.11", "v1.8.0-rc100", "v1.8.0", "v1.9.0-rc1", "v1.10.0", "1234e56", "master-head",
	}
	for i, a := range ordered {
		for j, b := range ordered {
			assert.Equal(t, cmp.Compare(i, j), CompareVersions(a, b), "%s and %s", a, b)
		}
	}
}
