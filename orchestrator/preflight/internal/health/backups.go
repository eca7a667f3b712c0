package health

import (
	"context"
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// backups follows validator.go:351-363.
func (c *Checker) backups(ctx context.Context) finding.Check {
	return rule[harvester.Backup]{
		noun: "VM backup", name: harvester.Backup.Key,
		atFault: func(backup harvester.Backup) bool { return !backup.Status.ReadyToUse && backup.Status.Error == nil },
		good:    "none is running",
		problem: "VM backups are running", next: "wait until they end",
	}.apply(harvester.Backups.ListStrict(ctx, c.reader))
}

// backupSchedules follows validator.go:368-380.
func (c *Checker) backupSchedules(ctx context.Context) finding.Check {
	return rule[harvester.BackupSchedule]{
		noun: "backup schedule", name: harvester.BackupSchedule.Key,
		atFault: func(schedule harvester.BackupSchedule) bool { return !schedule.Status.Suspended },
		good:    "each is suspended",
		problem: "backup schedules are active", next: "suspend them",
	}.apply(harvester.BackupSchedules.ListStrict(ctx, c.reader))
}

// backupTarget follows check.sh:793-822.
func (c *Checker) backupTarget(ctx context.Context) finding.Check {
	const name = "backup-target"
	version, err := c.release(ctx)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case version == "":
		return finding.Skipped("the Setting server-version is missing or empty")
	case !version.within("v1.4.1", "v1.4.3"):
		return finding.Passed("the cluster runs %s, and only v1.4.1 and v1.4.2 need a refresh interval", version)
	}
	target, err := decodeSetting[struct {
		Type    string `json:"type"`
		Refresh int64  `json:"refreshIntervalInSeconds"`
	}](ctx, c, name)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case target.Type == "":
		return finding.Passed("no backup target is set")
	case target.Refresh == 0:
		return finding.Failed(fmt.Sprintf("the Setting %s has no refresh interval, which %s needs", name, version),
			"set its refreshIntervalInSeconds, for example to 300", name)
	}
	return finding.Passed("the backup target is refreshed every %d seconds", target.Refresh)
}
