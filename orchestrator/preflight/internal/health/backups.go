package health

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func (c *Checker) backups(ctx context.Context) finding.Check {
	return rule[harvester.Backup]{
		noun: "VM backup", name: harvester.Backup.Key,
		atFault: func(backup harvester.Backup) bool { return !backup.Status.ReadyToUse && backup.Status.Error == nil },
		problem: "VM backups are running", next: "wait until they end",
	}.apply(harvester.Backups.ListStrict(ctx, c.reader))
}

func (c *Checker) backupSchedules(ctx context.Context) finding.Check {
	return rule[harvester.BackupSchedule]{
		noun: "backup schedule", name: harvester.BackupSchedule.Key,
		atFault: func(schedule harvester.BackupSchedule) bool { return !schedule.Status.Suspended },
		problem: "backup schedules are active", next: "suspend them",
	}.apply(harvester.BackupSchedules.ListStrict(ctx, c.reader))
}
