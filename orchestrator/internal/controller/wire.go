package controller

import (
	"cmp"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/phases"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planrepo"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/roll"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
)

// wire builds the actions for one reconcile of one plan. It does not call the cluster.
func (r *reconciler) wire(state *planstate.State, recorder *record.Recorder, nodes harvester.Nodes) actions {
	live, cache, progress := r.Client, r.cache, &r.progress
	build := manifests.Builder{
		Plan: state.Plan, Payload: state.Checkpoint.Payload, PayloadImage: state.Checkpoint.PayloadImage,
		Image: r.Image, PullPolicy: r.ImagePullPolicy, BackoffLimit: r.JobBackoffLimit,
	}
	runner := jobs.Runner{Client: live, Cache: cache, Namespace: harvester.Namespace, Owns: state.Owns, StartDeadline: r.PodStartDeadline, Logs: r.Logs}
	overrides := settings.Overrides{Client: live, State: state}

	iso := planrepo.ISOAccess{Client: live, State: state, Build: build}
	repo := planrepo.Server{Client: live, Cache: cache, State: state, Build: build, ISO: iso, Workers: len(nodes.Workers())}
	repoAPI := planrepo.API{URL: cmp.Or(r.RepoURL, build.RepoURL())}

	cluster := roll.Cluster{Client: live, State: state, HooksChecked: &r.hooksChecked}
	scripts := roll.Scripts{Client: live, Cache: cache, State: state, Runner: runner, Build: build, SaveLogs: recorder.Flush}
	drains := roll.Drains{Client: live, Cache: cache, State: state, Nodes: nodes, Scripts: scripts}
	preparation := roll.Preparation{State: state, Settings: overrides, Runner: runner, Build: build.Jobs(), Nodes: nodes.Names()}
	nodeRoll := roll.Roll{State: state, Nodes: nodes, Preparation: preparation, Cluster: cluster, Drains: drains, Scripts: scripts}

	inertUpgrade := phases.InertUpgrade{Client: live, Cache: cache, State: state, Nodes: nodes, Build: build, RepairRoll: nodeRoll.Repair}
	clusterUpgrade := phases.ClusterUpgrade{Client: live, State: state, Build: build, Settings: overrides, Runner: runner, Progress: progress}
	teardown := phases.Teardown{
		Client: live, Cache: cache, State: state, Recorder: recorder, Nodes: nodes, Build: build, Runner: runner,
		Cluster: cluster, Settings: overrides, ClusterUpgrade: clusterUpgrade, InertUpgrade: inertUpgrade,
	}

	return actions{
		start:              phases.Start{Client: live, State: state, DefaultPayload: r.Payload}.Run,
		initialize:         phases.Initialize{Cluster: r.Preflight, State: state, Recorder: recorder, DefaultPayload: r.Payload, Patience: r.PreflightPatience}.Run,
		createInertUpgrade: inertUpgrade.Create,
		downloadISO:        phases.ISODownload{Client: live, State: state, Build: build, ISO: iso, Runner: runner, Progress: progress}.Run,
		createRepo:         repo.Start,
		populateMetadata:   phases.MetadataPopulate{Client: live, State: state, Build: build, Repo: repoAPI}.Run,
		preloadImages:      phases.ImagePreload{State: state, Nodes: nodes, Build: build, Repo: repoAPI, RepoPods: repo.Pods, Runner: runner, Progress: progress}.Run,
		upgradeCluster:     repo.KeepRunningDuring(clusterUpgrade.Run),
		upgradeNodes:       repo.KeepRunningDuring(nodeRoll.Run),
		awaitLastNode:      drains.AwaitLastNode,
		cleanUpImages:      phases.ImageCleanup{Client: live, State: state, Nodes: nodes, Build: build, Runner: runner, Progress: progress}.Run,
		checkInertUpgrade:  inertUpgrade.Check,
		endInertUpgrade:    inertUpgrade.End,
		restoreHooks:       cluster.RestoreHooks,
		resetFailedScripts: scripts.ResetFailed,
		tearDown:           teardown.Run,
	}
}
