// Package orchestrator is the controller that takes an UpgradePlan through its eight
// phases. It asks the repo's API for every fact about the release, runs isotool on the
// nodes, and runs the release's own scripts as an opaque payload.
//
// The controller's pod is evicted and the API server restarts during an upgrade. So each
// step is repeatable, works from cluster objects alone, and records what it means to
// change before changing it.
package orchestrator

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/webhookcert"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Defaults for the fields of Config that have the same names.
const (
	DefaultJobBackoffLimit   = 6
	DefaultPodStartDeadline  = 10 * time.Minute
	DefaultPreflightPatience = 2 * time.Minute
)

// The lease outlasts a restart of the API server, which every upgrade brings.
const (
	leaseDuration      = 60 * time.Second
	leaseRenewDeadline = 45 * time.Second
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
	// PodName, if set, is the name under which the lease is held. A pod runs one container at a
	// time, so after a reboot the new one can take over at once, without waiting the lease out.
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

// Run drives the cluster's plans until the context ends.
func Run(ctx context.Context, cluster *rest.Config, config Config) error {
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	options, err := managerOptions(cluster, config)
	if err != nil {
		return err
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return explainMissingKind(err)
	}
	live, err := client.New(cluster, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	core, err := typedcorev1.NewForConfigAndClient(cluster, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	c := &controller{config: config, live: live, cache: mgr.GetCache(), core: core, repoHTTP: newRepoHTTPClient()}
	if err := errors.Join(c.watch(ctx, mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return explainMissingKind(err)
	}
	if config.Webhooks != nil {
		if err := serveWebhooks(mgr, live, config); err != nil {
			return err
		}
	}
	if config.MetricsAddress != "" {
		collector := planCollector{plans: mgr.GetCache()}
		if err := metrics.Registry.Register(collector); err != nil {
			return err
		}
		defer metrics.Registry.Unregister(collector)
	}
	return mgr.Start(ctx)
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	// Both fail only when a kind is registered twice, which a new scheme rules out.
	_, _ = clientscheme.AddToScheme(scheme), upgradeplan.AddToScheme(scheme)
	return scheme
}

func managerOptions(cluster *rest.Config, config Config) (manager.Options, error) {
	options := manager.Options{
		Scheme: newScheme(), Logger: config.Logger, Cache: cacheOptions(),
		Metrics:                metricsserver.Options{BindAddress: config.MetricsAddress},
		HealthProbeBindAddress: config.HealthAddress,
		LeaderElection:         config.LeaderElect, LeaderElectionID: "upgrade-manager", LeaderElectionNamespace: config.Namespace,
		LeaderElectionReleaseOnCancel: true, LeaseDuration: new(leaseDuration), RenewDeadline: new(leaseRenewDeadline),
	}
	if config.MetricsAddress == "" {
		options.Metrics.BindAddress = "0"
	}
	if config.PodName == "" {
		return options, nil
	}
	var err error
	options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock,
		config.Namespace, options.LeaderElectionID, resourcelock.ResourceLockConfig{Identity: config.PodName}, cluster, leaseRenewDeadline)
	return options, err
}

func serveWebhooks(mgr manager.Manager, live client.Client, config Config) error {
	hooks := config.Webhooks
	keeper := &webhookcert.Keeper{Client: live, Namespace: config.Namespace, Service: hooks.Service, Secret: hooks.Secret, Configuration: hooks.Configuration}
	server := webhook.NewServer(webhook.Options{Host: hooks.Host, Port: hooks.Port, TLSOpts: []func(*tls.Config){
		func(c *tls.Config) { c.GetCertificate = keeper.Certificate },
	}})
	admission.Register(server, mgr.GetScheme(), live)
	return errors.Join(mgr.Add(keeper), mgr.Add(server), mgr.AddReadyzCheck("webhook-certificate", keeper.Ready))
}

// newRepoHTTPClient uses no proxy, since the repo is in the cluster.
func newRepoHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}
