// Package preload works out what a node lacks for a release and what it can drop afterwards.
// Everything here is a pure function of the release's documents and an Inventory of the node.
//
// Package node carries the results out on containerd. Package compare opens releases and
// compares them with each other or with a cluster's workloads, whose images package workloads finds.
package preload
