package preflight_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/hostfacts"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// deadMirror refuses every connection.
var deadMirror = &preflight.Mirror{URL: "http://127.0.0.1:1"}

// serveMirror runs a real mirror of an ISO or a directory. It offers the test program as isotool,
// which no node here runs.
func serveMirror(t *testing.T, location, sha512 string) *preflight.Mirror {
	releases, err := server.OpenReleases(t.Context(), []string{location}, server.OpenOptions{SHA512: func(string) (string, error) { return sha512, nil }})
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: releases, CacheDir: t.TempDir(), OfferExecutable: true})
	require.NoError(t, err)
	listener := httptest.NewServer(handler)
	t.Cleanup(func() {
		listener.Close()
		_, _ = handler.Close(), releases[0].Source().Close()
	})
	return &preflight.Mirror{URL: listener.URL}
}

// simHost is what isotool would find on a node.
type simHost struct {
	facts hostfacts.Facts
	// dryRun is the answer of isotool preload --dry-run.
	dryRun api.PreloadResult
	// cutOff keeps the node from fetching isotool.
	cutOff bool
}

// goodHost has a COS_STATE of the size in the pre-check script's own example, and 75 GiB of room.
func goodHost(changes ...func(*simHost)) simHost {
	host := simHost{
		facts: hostfacts.Facts{
			Network:      hostfacts.Network{CustomConfig: hostfacts.CustomConfig, Management: hostfacts.ManagementCurrent},
			State:        hostfacts.State{Bytes: 15375304 << 10},
			Certificates: hostfacts.Certificates{Files: []hostfacts.Certificate{{Path: "a.crt", NotAfter: time.Now().AddDate(0, 0, 11)}}},
		},
		dryRun: api.PreloadResult{BytesToFetch: 3 << 30, Disk: api.Disk{
			Measured: true, Capacity: 100 << 30, Used: 10 << 30, ThresholdPercent: 85, Content: 3 << 30, Staged: 1 << 30, Unpack: 5 << 30,
		}},
	}
	for _, change := range changes {
		change(&host)
	}
	return host
}

// simJobs stands in for the Job controller and the kubelets: each Job gets a pod that has ended.
type simJobs struct {
	client.Client
	// system makes the pods, which the user of Client need not be allowed to do.
	system client.Client
	hosts  map[string]simHost
	logs   sync.Map
}

// withHosts lets the cluster run Jobs as user. Its Core must be one of fakecluster.Kubelets.
func withHosts(t *testing.T, cluster preflight.Cluster, user, system client.Client, hosts map[string]simHost) preflight.Cluster {
	sim := &simJobs{Client: user, system: system, hosts: hosts}
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: cluster.Core.Get().URL().Host}))
	routes.HandleFunc("/api/v1/namespaces/{namespace}/pods/{pod}/log", func(w http.ResponseWriter, r *http.Request) {
		if log, ok := sim.logs.Load(r.PathValue("pod")); ok {
			_, _ = io.WriteString(w, "progress: running\n"+log.(string))
		}
	})
	listener := httptest.NewServer(routes)
	t.Cleanup(listener.Close)
	core, err := typedcorev1.NewForConfig(&rest.Config{Host: listener.URL, QPS: -1})
	require.NoError(t, err)
	cluster.Jobs, cluster.Core = sim, core.RESTClient()
	return cluster
}

func (s *simJobs) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	job, isJob := object.(*batchv1.Job)
	if !isJob {
		return s.Client.Create(ctx, object, options...)
	}
	// The mirror's root is whatever is newest, and can change between the checks and the Job.
	if command := job.Spec.Template.Spec.Containers[0].Command; slices.Contains(command, "--repo") {
		if url := command[slices.Index(command, "--repo")+1]; strings.Count(url, "/releases/") != 1 {
			return fmt.Errorf("%s does not name one release", url)
		}
	}
	job.UID = types.UID(job.Name) // An API server replaces it.
	if err := s.Client.Create(ctx, job); err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name, Labels: job.Spec.Template.Labels}, Spec: job.Spec.Template.Spec}
	pod.Labels[batchv1.ControllerUidLabel] = string(job.UID)
	if err := s.system.Create(ctx, pod); err != nil {
		return err
	}
	host, ended := s.hosts[pod.Spec.NodeName], &corev1.ContainerStateTerminated{Reason: "Completed"}
	output, err := json.MarshalIndent(host.facts, "", "  ")
	if disk := host.dryRun.Disk; !slices.Contains(pod.Spec.Containers[0].Command, "host-facts") {
		output, err = json.MarshalIndent(host.dryRun, "", "  ")
		if disk.Used+disk.Content+disk.Staged+disk.Unpack > 85<<30 {
			ended = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 3, Message: `{"message": "not enough room"}`}
		}
	}
	if err != nil {
		return err
	}
	if host.cutOff {
		output, ended = nil, &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 100, Message: "this node cannot fetch isotool; give another address"}
	}
	s.logs.Store(pod.Name, string(output))
	pod.Status = corev1.PodStatus{Phase: corev1.PodSucceeded, ContainerStatuses: []corev1.ContainerStatus{{Name: "isotool", State: corev1.ContainerState{Terminated: ended}}}}
	return s.system.Status().Update(ctx, pod)
}
