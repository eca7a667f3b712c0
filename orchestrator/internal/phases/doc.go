// Package phases holds the work that an UpgradePlan does in each phase, with one type and
// one file for each. The repo is in package planrepo and the node roll in package roll.
//
// Every Run method can be repeated at any point, and records what it is about to change
// before changing it. It returns nil when its work is done, a planstate.Waiting when it is
// not, an *upgradeplan.Failure to end the plan, or any other error to be retried.
package phases
