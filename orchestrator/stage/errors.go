package stage

import (
	"errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
)

// These errors refuse a whole call because of the cluster's state.
var (
	// ErrUpgradeRunning reports a Harvester Upgrade or an UpgradePlan that has not ended.
	ErrUpgradeRunning = errors.New("an upgrade is running")
	// ErrWrongRelease reports a net-install ISO, or a release for another architecture.
	ErrWrongRelease = errors.New("the mirror's release cannot be staged")
	// ErrNotEligible reports a release to which Harvester would refuse to upgrade this cluster.
	ErrNotEligible = errors.New("the cluster cannot upgrade to the mirror's release")
	// ErrNotUpgraded reports a cleanup before the whole cluster runs the mirror's release.
	ErrNotUpgraded = errors.New("the cluster does not run the mirror's release yet")
	// ErrUpgraded reports an unstaging of a release that the cluster, or a part of it, runs.
	ErrUpgraded = errors.New("the cluster needs the mirror's release")
)

// These errors come with a Report that has the details.
var (
	// ErrNodesRefused reports nodes with the result Refused.
	ErrNodesRefused = errors.New("the answer is no")
	// ErrNodesFailed reports nodes with the result Failed, when none was Refused.
	ErrNodesFailed = errors.New("the work failed")
)

var (
	// ErrNoHarvester reports a cluster that cannot be read, or that is not Harvester.
	ErrNoHarvester = errors.New("no Harvester cluster was found")
	// ErrLocked reports that another run is changing the cluster's nodes.
	ErrLocked = nodejob.ErrLocked
	// ErrUnknownFrom reports a cleanup that was not told the previous release and cannot find it.
	ErrUnknownFrom = errors.New("the cluster does not show which release it was upgraded from")
)

// MirrorError tells an error of the mirror from one of the cluster.
type MirrorError struct{ Err error }

func (e *MirrorError) Error() string { return e.Err.Error() }

func (e *MirrorError) Unwrap() error { return e.Err }
