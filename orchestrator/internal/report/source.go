// Package report puts together what is known of one plan: its status, its record and the Jobs
// that it still has. It only reads, and needs no manager.
package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Cluster says how to read the cluster. Core is a client of its core API group.
type Cluster struct {
	Reader client.Reader
	Core   rest.Interface
}

// Source is everything that was read about a plan.
type Source struct {
	Cluster
	// Plan is the record's copy if Deleted is true.
	Plan    *upgradeplan.UpgradePlan
	Deleted bool
	// Record is never nil. It also has what the status and Work tell now.
	Record *record.Record
	Work   record.Work

	namesakes []types.UID
	// runningNow holds the stopped VMs that run, although the record does not say so.
	runningNow map[string]bool
	// unread says what could not be read, and the flags whether that includes Record and Work.
	unread                   []string
	recordUnread, workUnread bool
}

// Read finds a plan by its name or its UID, among those that exist and those that have left a
// record. With no name, it takes the plan that runs, or else the newest. It returns nil if there
// is none. Only the plan itself must be readable.
func Read(ctx context.Context, cluster Cluster, name string) (*Source, error) {
	s := &Source{Cluster: cluster, runningNow: map[string]bool{}}
	if err := s.find(ctx, name); err != nil || s.Plan == nil {
		return nil, err
	}
	var err error
	if s.Record == nil {
		s.Record, err = record.Load(ctx, s.Reader, s.Plan.UID)
		s.recordUnread = s.couldNotRead("the plan's record", err)
	}
	if s.Record == nil {
		s.Record = record.New(s.Plan)
	}
	s.Work, err = record.ReadWork(ctx, s.Reader, s.Plan)
	s.workUnread = s.couldNotRead("the Jobs that still exist", err)
	s.Record.ObserveStatus(s.Plan.Status, time.Time{})
	s.Record.ObserveAttempts(s.Work)
	s.Record.ObserveJobs(s.Plan.Status, s.Work)
	// A later plan of the same name may have written the list.
	if !s.Deleted {
		s.couldNotRead("the list of stopped VMs", s.Record.ObserveStoppedVMs(ctx, s.Reader, s.Plan))
	}
	s.couldNotRead("whether the stopped VMs run", s.findRunningVMs(ctx))
	return s, ctx.Err()
}

func (s *Source) find(ctx context.Context, name string) error {
	var plans upgradeplan.List
	if err := s.Reader.List(ctx, &plans); err != nil {
		return err
	}
	entries, listErr := record.List(ctx, s.Reader)
	s.Plan = plans.Current()
	if name != "" {
		s.Plan = nil
		if i := slices.IndexFunc(plans.Items, func(p upgradeplan.UpgradePlan) bool { return p.Name == name || string(p.UID) == name }); i >= 0 {
			s.Plan = &plans.Items[i]
		}
	}
	deleted := slices.IndexFunc(entries, func(entry record.Entry) bool {
		exists := slices.ContainsFunc(plans.Items, func(p upgradeplan.UpgradePlan) bool { return p.UID == entry.PlanUID })
		return !exists && (name == "" || entry.Plan == kube.Name(name) || string(entry.PlanUID) == name)
	})
	if deleted >= 0 && (s.Plan == nil || name == "" && isOlder(s.Plan, entries[deleted])) {
		stored, err := record.Load(ctx, s.Reader, entries[deleted].PlanUID)
		if err != nil {
			return err
		}
		if stored != nil {
			s.Plan, s.Record, s.Deleted = stored.Plan, stored, true
		}
	}
	if s.Plan == nil {
		return listErr
	}
	for _, entry := range entries {
		if entry.Plan == kube.Name(s.Plan.Name) && entry.PlanUID != s.Plan.UID {
			s.namesakes = append(s.namesakes, entry.PlanUID)
		}
	}
	return nil
}

func isOlder(plan *upgradeplan.UpgradePlan, deleted record.Entry) bool {
	return plan.Status.CurrentPhase.Terminal() && !plan.Status.Halted() && plan.CreationTimestamp.Before(&deleted.Created)
}

func (s *Source) findRunningVMs(ctx context.Context) (err error) {
	for _, node := range s.Record.Nodes {
		for name, vm := range node.VMs {
			if !node.Upgraded || !vm.SeenRunning.IsZero() {
				continue
			}
			if s.runningNow[name], err = record.IsRunning(ctx, s.Reader, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Source) couldNotRead(what string, err error) bool {
	if err == nil {
		return false
	}
	if status, is := errors.AsType[*apierrors.StatusError](err); is {
		err = status
	}
	s.unread = append(s.unread, redact.Text(fmt.Sprintf("Could not read %s: %v.", what, err)))
	return true
}

// UnlistedAttempts returns an error if pods may have failed that the record's attempts lack.
func (s *Source) UnlistedAttempts() error {
	switch {
	case s.recordUnread || s.workUnread:
		return errors.New("the plan's record or its pods could not be read, so logs may be missing")
	case len(s.Record.Unseen) > 0:
		return errors.New("some pods were deleted before they were seen, so their logs are missing")
	}
	return nil
}

// Log returns the log of one of the record's attempts, without credentials.
func (s *Source) Log(ctx context.Context, attempt record.Attempt) ([]byte, error) {
	return record.ReadLog(ctx, s.Reader, s.Core, s.Work, attempt)
}
