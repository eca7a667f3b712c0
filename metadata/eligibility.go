package metadata

import (
	"fmt"

	"github.com/Masterminds/semver/v3"
)

// Rule names the step of Harvester's version guard that decided a Verdict.
type Rule string

// The rules, in the order in which they are tried.
const (
	RuleInvalidVersion      Rule = "invalid-version"
	RuleDevTarget           Rule = "dev-target"
	RuleDevCurrent          Rule = "dev-current"
	RuleSameVersion         Rule = "same-version"
	RuleDowngrade           Rule = "downgrade"
	RuleIncomparableMinimum Rule = "incomparable-minimum"
	RuleBelowMinimum        Rule = "below-minimum"
	RulePrereleaseCross     Rule = "prerelease-cross-version"
	RuleUpgrade             Rule = "upgrade"
)

// Upgrade is a question for Harvester's version guard.
type Upgrade struct {
	Current string
	Target  string
	// Minimum is the target's minUpgradableVersion; "" means no limit.
	Minimum string
	// AllowDevCurrent turns off the guard's strict mode, which is its default.
	AllowDevCurrent bool
}

// Verdict is the guard's answer, with a sentence for the operator.
type Verdict struct {
	Eligible bool
	Rule     Rule
	Reason   string
}

// CheckEligibility gives the verdict that Harvester's own version guard would. It predicts
// that guard, so it follows it in refusing rc9 to rc10, and says why.
func CheckEligibility(u Upgrade) Verdict {
	current, target, minimum := parseSemVer(u.Current), parseSemVer(u.Target), parseSemVer(u.Minimum)
	switch {
	case bareVersion(u.Current) == "":
		return refuse(RuleInvalidVersion, "the current version is empty")
	case bareVersion(u.Target) == "":
		return refuse(RuleInvalidVersion, "the target version is empty")
	case target == nil:
		return allow(RuleDevTarget, "%s is a development build, to which any version may upgrade", u.Target)
	case current == nil && u.AllowDevCurrent:
		return allow(RuleDevCurrent, "%s is a development build, and strict mode is off", u.Current)
	case current == nil:
		return refuse(RuleDevCurrent, "%s is not of the form vX.Y.Z, so it counts as a development build, which may not upgrade to the release %s", u.Current, u.Target)
	case current.Equal(target):
		return allow(RuleSameVersion, "%s is the version already installed", u.Target)
	case current.GreaterThan(target):
		return refuse(RuleDowngrade, "%s to %s is a downgrade%s", u.Current, u.Target, textOrderNote(current, target))
	case minimum == nil && u.Minimum != "":
		return refuse(RuleIncomparableMinimum, "the minimum version %s is not of the form vX.Y.Z, so %s cannot be compared with it", u.Minimum, u.Current)
	case minimum != nil && current.LessThan(minimum):
		return refuse(RuleBelowMinimum, "%s is older than %s, the oldest version that may upgrade to %s; upgrade to %[2]s or later first", u.Current, u.Minimum, u.Target)
	case current.Prerelease() != "" && core(current) != core(target):
		return refuse(RulePrereleaseCross, "the prerelease %s may only upgrade within %s; upgrade to %[2]s first", u.Current, core(current))
	}
	return allow(RuleUpgrade, "%s may upgrade to %s", u.Current, u.Target)
}

func allow(rule Rule, format string, args ...any) Verdict {
	return Verdict{Eligible: true, Rule: rule, Reason: fmt.Sprintf(format, args...)}
}

func refuse(rule Rule, format string, args ...any) Verdict {
	return Verdict{Rule: rule, Reason: fmt.Sprintf(format, args...)}
}

// textOrderNote explains why Harvester's guard calls rc9 to rc10 a downgrade.
func textOrderNote(current, target *semver.Version) string {
	if compareSemVer(current, target) >= 0 {
		return ""
	}
	return fmt.Sprintf(" for Harvester, which compares prereleases as text and so puts %s before %s; to go ahead, skip the version check",
		target.Prerelease(), current.Prerelease())
}

func core(v *semver.Version) string {
	return fmt.Sprintf("v%d.%d.%d", v.Major(), v.Minor(), v.Patch())
}
