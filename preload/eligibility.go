package preload

import (
	"fmt"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Cluster is what CheckEligibility needs to know of the cluster to be upgraded.
type Cluster struct {
	Version string
	// Architecture is compared only when it is set.
	Architecture string
	// AllowDev lets a development build upgrade to a release.
	AllowDev bool
}

// CheckEligibility says whether a cluster may upgrade with an ISO, and by which rule.
func CheckEligibility(release api.Release, cluster Cluster) api.Eligibility {
	answer := api.Eligibility{
		From: cluster.Version, To: release.Version(), MinUpgradableVersion: release.Release["minUpgradableVersion"],
		Kind: release.Kind, Architecture: release.Architecture,
	}
	if release.Kind == api.KindNetInstall {
		answer.Rule, answer.Reason = api.RuleNetInstall, ErrNetInstall.Error()
		return answer
	}
	if err := CheckArchitecture(release, cluster.Architecture); err != nil {
		answer.Rule, answer.Reason = api.RuleArchitecture, err.Error()
		return answer
	}
	verdict := metadata.CheckEligibility(metadata.Upgrade{
		Current: answer.From, Target: answer.To, Minimum: answer.MinUpgradableVersion, AllowDevCurrent: cluster.AllowDev,
	})
	answer.Eligible, answer.Rule, answer.Reason = verdict.Eligible, string(verdict.Rule), verdict.Reason
	return answer
}

// CheckArchitecture fails when a release is known to be for another architecture. It takes
// Go's names and those of `uname -m`.
func CheckArchitecture(release api.Release, architecture string) error {
	architecture = strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(architecture))
	if architecture == "" || release.Architecture == "" || architecture == release.Architecture {
		return nil
	}
	return fmt.Errorf("the ISO is for %s, not %s; use the %[2]s ISO", release.Architecture, architecture)
}
