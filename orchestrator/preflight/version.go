package preflight

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// release returns the release to upgrade to. It is nil, with no error, if the options name none.
func (c *checker) release() (*api.Release, error) {
	if c.options.Mirror == nil {
		return c.options.Release, nil
	}
	if release := c.served().release; release != nil {
		return release, nil
	}
	return nil, errNoRelease
}

func (c *checker) version(context.Context) Check {
	version, err := c.running()
	if err != nil {
		return finding.Unreadable(err)
	}
	c.report.Version = version
	minimum := c.options.MinVersion
	if minimum != "" && isOlder(version, minimum) {
		return finding.Failed(fmt.Sprintf("the cluster runs %s, and the upgrade needs %s or later", version, minimum), "upgrade to "+minimum+" first")
	}
	release, err := c.release()
	switch {
	case release != nil && release.Kind == api.KindNetInstall:
		return finding.Failed("a net-install ISO cannot upgrade a cluster", "use the full ISO")
	case version == "":
		return finding.Skipped("the Setting server-version is missing or empty")
	case err != nil:
		return finding.Unreadable(err)
	case release != nil:
		return c.versionRule(*release, version)
	case minimum == "":
		return finding.Skipped(fmt.Sprintf("the cluster runs %s, and no minimum version was given", version))
	case metadata.IsDevVersion(version):
		return finding.Skipped(fmt.Sprintf("the cluster runs the development build %s, which cannot be compared with %s", version, minimum))
	}
	return finding.Passed("the cluster runs %s, and the upgrade needs %s or later", version, minimum)
}

// versionRule gives the verdict of Harvester's version guard.
func (c *checker) versionRule(release api.Release, running string) Check {
	verdict := preload.CheckEligibility(release, preload.Cluster{Version: running})
	switch {
	case verdict.Rule == string(metadata.RuleSameVersion):
		return Check{Result: Warn, Message: verdict.Reason, Details: []string{verdict.Reason}, Next: "check that this is the release that you mean"}
	case verdict.Eligible:
		return finding.Passed("%s", verdict.Reason)
	case c.options.Force:
		message := "the upgrade is forced, although " + verdict.Reason
		return Check{Result: Warn, Message: message, Details: []string{message}}
	}
	return finding.Failed(verdict.Reason, "`isotool check` on a folder of ISOs gives the releases on the way")
}

func isOlder(version, minimum string) bool {
	return !metadata.IsDevVersion(version) && metadata.CompareVersions(version, minimum) < 0 && !metadata.SameVersion(version, minimum)
}

func (c *checker) architecture(context.Context) Check {
	release, err := c.release()
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case release.Architecture == "":
		return finding.Skipped("the ISO does not tell its architecture")
	}
	nodes, err := c.health.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	var others, described, silent []string
	for _, node := range nodes {
		if arch := node.Status.NodeInfo.Architecture; arch == "" {
			silent = append(silent, node.Name)
		} else if preload.CheckArchitecture(*release, arch) != nil {
			others, described = append(others, node.Name), append(described, node.Name+" is "+arch)
		}
	}
	switch {
	case len(others) > 0:
		return finding.Failed(fmt.Sprintf("the ISO is for %s, but %s", release.Architecture, namelist.Join(described)), "use the ISO for the nodes' architecture", others...)
	case len(silent) > 0:
		return finding.Skipped("nodes do not report their architecture: " + namelist.Join(silent))
	case len(nodes) == 0:
		return finding.Unreadable(errNoNodes)
	}
	return finding.Passed("the ISO is for %s, like the cluster's %s", release.Architecture, english.Plural(len(nodes), "node", ""))
}

var errNoNodes = errors.New("the cluster has no nodes")
