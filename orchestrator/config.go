package orchestrator

import (
	"context"
	"net"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Defaults for the fields of Config that have the same names.
const (
	DefaultJobBackoffLimit   = 6
	DefaultPodStartDeadline  = 10 * time.Minute
	DefaultPreflightPatience = 2 * time.Minute
)

// Config configures Run.
type Config struct {
	// Image holds isotool and upgrade-manager, for the repo and the node Jobs.
	Image           string
	ImagePullPolicy corev1.PullPolicy
	// Payload is the profile of plans that do not choose one.
	Payload upgradeplan.Payload
	// RepoURL replaces the repo's address for a controller that runs outside the cluster.
	RepoURL string
	// JobBackoffLimit is how often a failed pod of a Job is replaced.
	JobBackoffLimit int32
	// PodStartDeadline is how long the pod of one of our own node Jobs may take to start.
	PodStartDeadline time.Duration
	// PreflightPatience is how long a kubelet or API server that does not answer is retried.
	PreflightPatience time.Duration
	// Dial connects to the API servers to read their certificates. Nil means a plain dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Namespace holds the lease and the webhooks' Service and Secret.
	Namespace   string
	LeaderElect bool
	// PodName, if set, is the identity that holds the lease. After a node reboots, the pod's
	// new container then takes over at once, without waiting for the lease to expire.
	PodName string
	// MetricsAddress and HealthAddress are not served when empty.
	MetricsAddress string
	HealthAddress  string
	// Webhooks is nil to run without admission.
	Webhooks *Webhooks
	Logger   logr.Logger
}

// Webhooks says where the admission webhooks are served and registered.
type Webhooks struct {
	// Host is the address to listen on; empty means all.
	Host            string
	Port            int
	Service, Secret string
	// Configuration names both the mutating and the validating webhook configuration.
	Configuration string
}
