// Package orchestrator runs the controller that carries out an UpgradePlan. The controller
// asks the repo's API for every fact about the release, runs isotool on the nodes, and runs
// the release's own upgrade scripts without looking inside them.
//
// During an upgrade the controller's pod is evicted and the API server restarts. Its work is
// therefore repeatable, depends only on objects in the cluster, and records what it is about
// to change before changing it.
package orchestrator
