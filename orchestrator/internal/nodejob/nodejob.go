// Package nodejob runs isotool on nodes through short-lived Jobs, in a cluster that has nothing
// of ours installed and no registry in reach.
//
// A Job's pod borrows an image that its node already has, and runs nothing from that image. It
// enters the host's root, where the host's curl fetches isotool from the mirror into memory.
// isotool runs only if it has the digest that the mirror gave this process.
package nodejob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ReportFile is the path at which isotool can write its report, which becomes Result.Report.
const ReportFile = podRoot + "/dev/termination-log"

// File returns the path at which isotool can read one of Task.Files.
func File(name string) string { return podRoot + secretDir + "/" + filePrefix + name }

// Runner runs isotool on a cluster's nodes.
type Runner struct {
	Client client.Client
	// Core reads the pods' logs.
	Core   rest.Interface
	Mirror Mirror
}

// New returns a Runner that reaches the cluster as config says.
func New(config *rest.Config, mirror Mirror) (Runner, error) {
	api, err := client.New(config, client.Options{})
	if err != nil {
		return Runner{}, err
	}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return Runner{}, err
	}
	return Runner{Client: api, Core: typed.CoreV1().RESTClient(), Mirror: mirror}, nil
}

// Task is one run of isotool on each of several nodes. isotool sees the host's root as / and uses
// the host's network. The mirror's credentials are in its environment.
type Task struct {
	// Name is a short word for the names of the Jobs, such as "audit".
	Name  string
	Nodes harvester.Nodes
	// Args returns isotool's arguments. See Runner.NodeVerb.
	Args func(node string) []string
	// Files holds further input by name, up to 1 MiB in all. See File.
	Files map[string][]byte
	// FreshFiles, if set, gives more Files each time that Jobs are about to start, for input that
	// must not be as old as the task. An error ends the task.
	FreshFiles func(context.Context) (map[string][]byte, error)
	// Concurrency is how many nodes work at once. Zero means all.
	Concurrency int
	// Timeout bounds the time that one node may take. Zero means no limit.
	Timeout time.Duration
	// Lock is set for a task that changes nodes. Its Jobs are removed by whoever takes the lock next.
	Lock *Lock
	// Guard, if set, is asked again and again while Jobs run. A refusal ends the task. While it
	// cannot tell, no further Job starts.
	Guard func(context.Context) (refusal, err error)
	// OnProgress, if set, is told each change in what a node is doing.
	OnProgress func(node, activity string)
	// OnResult, if set, is told each node's result as soon as it is known.
	OnResult func(Result)
}

// NodeVerb adds the flags with which a node verb of isotool finds the mirror, the host's files
// and the place for its report.
func (r Runner) NodeVerb(args ...string) []string {
	args = append(args, "--repo", r.Mirror.address(), "--host-root", "/", "--report", ReportFile)
	if r.Mirror.CAFile != "" {
		args = append(args, "--ca-file", podRoot+secretDir+"/"+caKey)
	}
	return args
}

// exitNo is isotool's exit code for a finding.
const exitNo = 3

// Result is what became of a Task on one node.
type Result struct {
	Node string
	// Err is nil if isotool exited with 0. Otherwise it gives the cause.
	Err error
	// ExitCode is isotool's, or NotRun.
	ExitCode int
	// Report is empty unless isotool wrote one to ReportFile.
	Report api.NodeReport
	// Log holds all that the pod printed. It is empty if the node's kubelet does not answer.
	Log string
}

// NotRun is the Result.ExitCode of a node on which isotool did not run to its end.
const NotRun = -1

// AnsweredNo reports whether isotool did its work and found something wrong.
func (r Result) AnsweredNo() bool { return r.ExitCode == exitNo }

// DecodeOutput reads the indented JSON document that isotool printed, which can be far larger
// than a report.
func DecodeOutput[T any](result Result) (output T, err error) {
	_, document, found := strings.Cut("\n"+result.Log, "\n{\n")
	if !found {
		return output, errors.New("the pod's log could not be read, or holds no result")
	}
	if err := json.NewDecoder(strings.NewReader("{" + document)).Decode(&output); err != nil {
		return output, fmt.Errorf("read the result in the pod's log: %w", err)
	}
	return output, nil
}
