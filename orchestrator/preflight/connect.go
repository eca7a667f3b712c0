package preflight

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
)

// requestTimeout keeps a server that has gone silent from hanging a run.
const requestTimeout = time.Minute

// Connect returns the Cluster behind a configuration. It fails if the API server does not answer or
// does not accept the credentials, since every check would then be skipped.
func Connect(ctx context.Context, config *rest.Config) (Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.WarningHandler = requestTimeout, rest.NoWarnings{}
	runner, err := nodejob.New(config, nodejob.Mirror{})
	if err != nil {
		return Cluster{}, err
	}
	// Every user who is logged in may read /api.
	if err := runner.Core.Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return Cluster{}, fmt.Errorf("ask the cluster's API server: %w", err)
	}
	return Cluster{Reader: runner.Client, Core: runner.Core, Jobs: runner.Client}, nil
}
