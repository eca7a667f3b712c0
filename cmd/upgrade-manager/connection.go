package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

// connection finds the cluster as kubectl does, or else from inside a pod.
type connection struct {
	kubeconfig, context string
	// timeout, if set, limits each request.
	timeout time.Duration
	// dial, if set, replaces the dialer with which the API servers' certificates are read.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func (c *connection) addFlags(root *cobra.Command) {
	root.PersistentFlags().StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, then ~/.kube/config)")
	root.PersistentFlags().StringVar(&c.context, "context", "", "context in the kubeconfig")
}

func (c *connection) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

// flags returns the flags that reach this cluster from another shell, or after a change of context.
func (c *connection) flags() (flags []string, err error) {
	loader := c.loader()
	config, err := loader.RawConfig()
	if err != nil {
		return nil, err
	}
	name := cmp.Or(c.context, config.CurrentContext)
	if name == "" {
		return nil, nil // This runs in a pod.
	}
	// The flag takes one file, so a list in KUBECONFIG is left to the environment.
	if files := loader.ConfigAccess().GetLoadingPrecedence(); len(files) == 1 {
		path, err := filepath.Abs(files[0])
		if err != nil {
			return nil, err
		}
		flags = []string{"--kubeconfig", path}
	}
	return append(flags, "--context", name), nil
}

func (c *connection) restConfig() (*rest.Config, error) {
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG or give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check --kubeconfig and --context", err)
	}
	// The client's default limit of 5 requests a second would add minutes to each round of Jobs
	// on a large cluster. The API server's priority and fairness limits us instead.
	config.QPS, config.Timeout = -1, c.timeout
	return config, nil
}

func (c *connection) planClient() (*planclient.Client, error) {
	config, err := c.restConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NoWarnings{}
	plans, err := planclient.New(config)
	if err != nil {
		return nil, err
	}
	plans.Dial = c.dial
	return plans, nil
}
