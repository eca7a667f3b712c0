package preflight

import (
	"context"
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func (c *checker) version(ctx context.Context) Check {
	version, err := harvester.SettingValue(ctx, c.cluster.Reader, "server-version")
	if err != nil {
		return finding.Unreadable(err)
	}
	c.report.Version = version
	minimum := c.options.MinVersion
	switch {
	case minimum != "" && isOlder(version, minimum):
		return finding.Failed(fmt.Sprintf("the cluster runs %s, and the upgrade needs %s or later", version, minimum), "upgrade to "+minimum+" first")
	case version == "":
		return finding.Skipped("the Setting server-version is missing or empty")
	case minimum == "":
		return finding.Skipped(fmt.Sprintf("the cluster runs %s, and no minimum version was given", version))
	case metadata.IsDevVersion(version):
		return finding.Skipped(fmt.Sprintf("the cluster runs the development build %s, which cannot be compared with %s", version, minimum))
	}
	return finding.Passed("the cluster runs %s, and the upgrade needs %s or later", version, minimum)
}

func isOlder(version, minimum string) bool {
	return !metadata.IsDevVersion(version) && metadata.CompareVersions(version, minimum) < 0 && !metadata.SameVersion(version, minimum)
}
