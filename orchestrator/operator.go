package orchestrator

import (
	"context"
	"net"

	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ErrNotResumable is returned for a plan that has not failed in the middle of the node roll.
var ErrNotResumable = planclient.ErrNotResumable

// Operator checks, starts, finds and resumes plans. It forwards to [planclient.Client], which
// can also watch them.
type Operator struct {
	// Dial connects to the API servers to read their certificates.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	plans planclient.Client
}

// NewOperator connects to a cluster.
func NewOperator(cluster *rest.Config) (*Operator, error) {
	plans, err := planclient.New(cluster)
	if err != nil {
		return nil, err
	}
	return &Operator{Dial: new(net.Dialer).DialContext, plans: *plans}, nil
}

// Verdict is the answer to whether a plan may start.
type Verdict struct {
	Plan string `json:"plan"`
	// Started is false after a dry run and after a refusal.
	Started  bool     `json:"started"`
	Refusals []string `json:"refusals"`
	Warnings []string `json:"warnings"`
	// Skipped holds the IDs of the Initialize checks that a dry run did not make, and "iso" if it
	// could not read the ISO. Warnings gives the reasons.
	Skipped []string `json:"skipped,omitempty"`
}

// DryRun runs the checks of admission and of the Initialize phase, and changes nothing.
// The plan's Version need not exist yet; iso is what Start would put in it.
func (o *Operator) DryRun(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	plans := o.plans
	plans.Dial = o.Dial
	verdict, err := plans.DryRun(ctx, plan, iso)
	return Verdict(verdict), err
}

// Start creates the plan, and also its Version if that does not exist yet. If the plan is
// refused, nothing is left in the cluster.
func (o *Operator) Start(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	verdict, err := o.plans.Start(ctx, plan, iso)
	return Verdict(verdict), err
}

// Find returns the named plan. If the name is empty, it returns the plan that is running, or
// else the newest one.
func (o *Operator) Find(ctx context.Context, name string) (*upgradeplan.UpgradePlan, error) {
	return o.plans.Find(ctx, name)
}

// Resume asks the controller to retry the failed node Job, and waits until the controller has
// taken up the request.
func (o *Operator) Resume(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	return o.plans.Resume(ctx, plan)
}
