package planclient

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ErrNoPlan is returned when no plan was named and the cluster has none.
var ErrNoPlan = errors.New("the cluster has no UpgradePlan")

const (
	watchInterval = time.Second
	// watchRequestTimeout ends a request that hangs, as it does when the API server's node reboots.
	watchRequestTimeout = 15 * time.Second
)

// Find returns the named plan. If the name is empty, it returns the plan that is running, or
// else the newest one.
func (c *Client) Find(ctx context.Context, name string) (*upgradeplan.UpgradePlan, error) {
	if name != "" {
		plan := &upgradeplan.UpgradePlan{}
		err := c.api.Get(ctx, client.ObjectKey{Name: name}, plan)
		if isDeleted(err) {
			return plan, c.explainAbsence(ctx, name, err)
		}
		return plan, harvester.ExplainMissingKind(err)
	}
	var plans upgradeplan.List
	if err := c.api.List(ctx, &plans); err != nil {
		return nil, harvester.ExplainMissingKind(err)
	}
	if len(plans.Items) == 0 {
		return nil, c.explainAbsence(ctx, "", ErrNoPlan)
	}
	return plans.Current(), nil
}

// explainAbsence points to the record of a deleted plan, or else to the plans that exist. What it
// cannot read it leaves out, since the error is true without it.
func (c *Client) explainAbsence(ctx context.Context, name string, absent error) error {
	records, _ := record.List(ctx, c.api)
	if i := slices.IndexFunc(records, func(entry record.Entry) bool { return name == "" || entry.Plan == name }); i >= 0 {
		return fmt.Errorf("%w; %[2]s was deleted, and `upgrade-manager report %[2]s` prints its record", absent, records[i].Plan)
	}
	var plans upgradeplan.List
	if name == "" || c.api.List(ctx, &plans) != nil || len(plans.Items) == 0 {
		return absent
	}
	var names []string
	for _, plan := range plans.Items {
		names = append(names, plan.Name)
	}
	return fmt.Errorf("%w; the cluster has %s", absent, namelist.Join(names))
}

// Watch yields the plan that Find returns, and then yields it again every second, changed or
// not, until it has ended. An error ends the sequence.
//
// The API server restarts during every upgrade, so after the first read Watch retries every
// error except that the plan was deleted. It calls onOutage, unless that is nil, with the first
// error of each outage.
func (c *Client) Watch(ctx context.Context, name string, onOutage func(error)) iter.Seq2[*upgradeplan.UpgradePlan, error] {
	return func(yield func(*upgradeplan.UpgradePlan, error) bool) {
		plan, err := c.Find(ctx, name)
		for yield(plan, err) && err == nil && !plan.Status.CurrentPhase.Terminal() {
			plan, err = c.poll(ctx, plan.Name, onOutage)
		}
	}
}

// isDeleted is false for a 404 without a Status body, which comes from a proxy or a starting API server.
func isDeleted(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// poll reads the plan at each interval until the API server answers.
func (c *Client) poll(ctx context.Context, name string, onOutage func(error)) (*upgradeplan.UpgradePlan, error) {
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(watchInterval):
		}
		requestCtx, cancel := context.WithTimeout(ctx, watchRequestTimeout)
		plan, err := c.Find(requestCtx, name)
		cancel()
		if err == nil || isDeleted(err) {
			return plan, err
		}
		if first && onOutage != nil && ctx.Err() == nil {
			onOutage(err)
		}
	}
}
