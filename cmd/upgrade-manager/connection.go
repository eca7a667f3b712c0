package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

// connection finds the cluster as kubectl does, or else from inside a pod.
type connection struct {
	kubeconfig, context string
	// dial, if set, replaces the dialer with which the API servers' certificates are read.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func (c *connection) addFlags(root *cobra.Command) {
	root.PersistentFlags().StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, then ~/.kube/config)")
	root.PersistentFlags().StringVar(&c.context, "context", "", "context in the kubeconfig")
}

func (c *connection) restConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG or give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check --kubeconfig and --context", err)
	}
	// The client's default limit of 5 requests a second would add minutes to each round of Jobs
	// on a large cluster. The API server's priority and fairness limits us instead.
	config.QPS = -1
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
