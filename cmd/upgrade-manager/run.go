package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func newRunCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run --image IMAGE",
		Short: "Run the controller and its admission webhooks",
		Long: `Run the controller and its admission webhooks.

Outside the cluster, set ENABLE_WEBHOOKS=false and give --repo-url an address at which
this process reaches the plan's repo.`,
		Args: cobra.NoArgs,
	}
	var config orchestrator.Config
	var webhooks orchestrator.Webhooks
	flags := cmd.Flags()
	flags.StringVar(&config.Image, "image", "", "this program's own image, which the repo and the node Jobs run")
	flags.StringVar((*string)(&config.ImagePullPolicy), "image-pull-policy", string(corev1.PullIfNotPresent), "pull policy of that image")
	flags.StringVar((*string)(&config.Payload), "payload", string(upgradeplan.PayloadToolkit), "payload profile of plans that name none: toolkit or iso")
	flags.StringVar(&config.RepoURL, "repo-url", "", "reach the repo at this URL, not through its Service")
	flags.Int32Var(&config.JobBackoffLimit, "job-backoff-limit", orchestrator.DefaultJobBackoffLimit, "how often a Job's failed pod is replaced")
	flags.DurationVar(&config.PodStartDeadline, "pod-start-deadline", orchestrator.DefaultPodStartDeadline, "how long a preload, cleanup or teardown pod may take to start")
	flags.DurationVar(&config.PreflightPatience, "preflight-patience", orchestrator.DefaultPreflightPatience, "how long to retry a kubelet or API server that does not answer")
	flags.StringVar(&config.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), metadata.VersionNamespace), "namespace of the lease and of the webhooks' Service and Secret")
	flags.BoolVar(&config.LeaderElect, "leader-elect", true, "act only while holding the lease")
	flags.StringVar(&config.MetricsAddress, "metrics-listen", ":8080", "address of /metrics; empty for none")
	flags.StringVar(&config.HealthAddress, "health-listen", ":8081", "address of /healthz and /readyz; empty for none")
	flags.IntVar(&webhooks.Port, "webhook-port", 9443, "port of the webhooks")
	flags.StringVar(&webhooks.Service, "webhook-service", "upgrade-manager-webhook", "Service in front of the webhooks")
	flags.StringVar(&webhooks.Secret, "webhook-secret", "upgrade-manager-webhook-tls", "Secret in which to keep the webhooks' certificate")
	flags.StringVar(&webhooks.Configuration, "webhook-configuration", "upgrade-manager", "mutating and validating webhook configuration into which the webhooks' CA is written")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkRunFlags(config); err != nil {
			return cli.WrongUsage(err)
		}
		restConfig, err := cluster.restConfig()
		if err != nil {
			return err
		}
		if os.Getenv("ENABLE_WEBHOOKS") != "false" {
			config.Webhooks = &webhooks
		}
		config.Dial, config.PodName = cluster.dial, os.Getenv("POD_NAME")
		config.Logger = logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		log.SetLogger(config.Logger)
		klog.SetLogger(config.Logger)
		return orchestrator.Run(cmd.Context(), restConfig, config)
	}
	return cmd
}

func checkRunFlags(config orchestrator.Config) error {
	if config.Image == "" {
		return errors.New("--image is missing")
	}
	if _, err := metadata.NormalizeName(config.Image); err != nil {
		return fmt.Errorf("--image: %w", err)
	}
	switch {
	case !config.Payload.Valid():
		return fmt.Errorf("--payload is %q; use toolkit or iso", config.Payload)
	case !slices.Contains([]corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}, config.ImagePullPolicy):
		return fmt.Errorf("--image-pull-policy is %q; use Always, IfNotPresent or Never", config.ImagePullPolicy)
	case config.RepoURL != "" && !httpio.IsURL(config.RepoURL):
		return errors.New("--repo-url must be an http or https URL")
	case config.JobBackoffLimit < 0 || config.PodStartDeadline <= 0:
		return errors.New("--job-backoff-limit must not be negative, and --pod-start-deadline must be above zero")
	}
	return nil
}
