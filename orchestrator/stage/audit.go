package stage

import (
	"context"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
)

// deepTimeout allows for hashing a whole release on a slow disk.
const deepTimeout = 6 * time.Hour

// AuditOptions configure Audit. The zero value audits every node.
type AuditOptions struct {
	Scope
	// Deep hashes every layer and archive.
	Deep bool
}

// Audit checks that the nodes that the cluster has now hold the release's images, pins and
// archives. It changes nothing. A node that lacks any is Refused, and one that cannot be reached
// has Failed. Once the cluster runs the release, only the images count.
func (c *Client) Audit(ctx context.Context, options AuditOptions) (Report, error) {
	return c.call(ctx, options.Scope, false, func(ctx context.Context, r *run) error {
		if _, err := r.mirror.Images(ctx); err != nil {
			return &MirrorError{err}
		}
		r.warnIfReleaseIsRunning()
		args, timeout := []string{"audit"}, nodeTimeout
		if options.Deep {
			args, timeout = append(args, "--deep"), deepTimeout
		}
		task := nodejob.Task{Name: "audit", Nodes: r.chosen, Timeout: timeout, Args: func(string) []string { return r.runner.NodeVerb(args...) }}
		if err := r.onNodes(ctx, task, func(_ nodejob.Result, node *NodeResult) { judgeAudit(node, !r.clusterRunsRelease()) }); err != nil {
			return err
		}
		return r.accountForOtherNodes(ctx)
	})
}

// judgeAudit is stricter than isotool, for which a lost pin or a missing archive is only a warning.
func judgeAudit(node *NodeResult, upgradeAhead bool) {
	report := node.Report
	images := english.Plural(report.Images, "image", "")
	var faults []string
	add := func(count int, singular, plural string) {
		if count > 0 {
			faults = append(faults, english.Plural(count, singular, plural))
		}
	}
	add(report.Faults-report.DamagedArchives, "of "+images+" is missing or damaged", "of "+images+" are missing or damaged")
	add(report.DamagedArchives, "archive or list is damaged", "archives and lists are damaged")
	if upgradeAhead {
		add(report.LostPins, "pin is lost", "pins are lost")
		add(report.MissingArchives, "archive or list is missing", "archives and lists are missing")
	}
	switch {
	case len(faults) > 0 && report.LayersHashed:
		node.Result, node.Message = Refused, strings.Join(faults, ", ")+"; stage it again with --deep"
	case len(faults) > 0:
		node.Result, node.Message = Refused, strings.Join(faults, ", ")+"; stage it again"
	case node.Result != OK:
	case report.LayersHashed:
		node.Message = "holds " + images + "; every layer was hashed"
	default:
		node.Message = "holds " + images + "; layers were not hashed"
	}
	if report.OutlivedPins > 0 {
		node.Message += "; " + english.Plural(report.OutlivedPins, "pin has", "pins have") + " outlived an upgrade, and a cleanup releases them"
	}
}
