package orchestrator

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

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
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/controller"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/webhookcert"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The lease is long enough to survive a restart of the API server, which every upgrade causes.
const (
	leaseDuration      = 60 * time.Second
	leaseRenewDeadline = 45 * time.Second
)

// Run carries out the cluster's plans until the context ends.
func Run(ctx context.Context, cluster *rest.Config, config Config) error {
	options, err := managerOptions(cluster, config)
	if err != nil {
		return err
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return harvester.ExplainMissingKind(err)
	}
	live, err := client.New(cluster, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	if err := addController(ctx, mgr, live, config); err != nil {
		return harvester.ExplainMissingKind(err)
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	if config.Webhooks != nil {
		if err := addWebhooks(mgr, live, config); err != nil {
			return err
		}
	}
	if config.MetricsAddress != "" {
		collector := controller.NewCollector(mgr.GetCache())
		if err := metrics.Registry.Register(collector); err != nil {
			return err
		}
		defer metrics.Registry.Unregister(collector)
	}
	return mgr.Start(ctx)
}

func managerOptions(cluster *rest.Config, config Config) (manager.Options, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientscheme.AddToScheme(scheme), upgradeplan.AddToScheme(scheme)); err != nil {
		return manager.Options{}, err
	}
	options := manager.Options{
		Scheme: scheme, Logger: config.Logger, Cache: controller.CacheOptions(),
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

func addController(ctx context.Context, mgr manager.Manager, live client.Client, config Config) error {
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	return controller.Register(ctx, mgr, controller.Options{
		Client: live, Logs: jobs.NewLogReader(core),
		Preflight: preflight.Cluster{Reader: live, Core: core.RESTClient(), Dial: config.Dial},
		Image:     config.Image, ImagePullPolicy: config.ImagePullPolicy, Payload: config.Payload, RepoURL: config.RepoURL,
		JobBackoffLimit: config.JobBackoffLimit, PodStartDeadline: config.PodStartDeadline, PreflightPatience: config.PreflightPatience,
	})
}

func addWebhooks(mgr manager.Manager, live client.Client, config Config) error {
	hooks := config.Webhooks
	keeper := &webhookcert.Keeper{Client: live, Namespace: config.Namespace, Service: hooks.Service, Secret: hooks.Secret, Configuration: hooks.Configuration}
	server := webhook.NewServer(webhook.Options{Host: hooks.Host, Port: hooks.Port, TLSOpts: []func(*tls.Config){
		func(c *tls.Config) { c.GetCertificate = keeper.Certificate },
	}})
	admission.Register(server, mgr.GetScheme(), live)
	return errors.Join(mgr.Add(keeper), mgr.Add(server), mgr.AddReadyzCheck("webhook-certificate", keeper.Ready))
}
