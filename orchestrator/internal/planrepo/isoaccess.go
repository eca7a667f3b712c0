package planrepo

import (
	"context"
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ISOAccess lets pods read the plan's ISO. The checksum Job and the repo both use it, so
// that the bytes which are served are the bytes which were hashed.
type ISOAccess struct {
	Client client.Client
	State  *planstate.State
	Build  manifests.Builder
}

// Prepare returns the volume or the URL of the ISO. For a URL it applies Harvester's proxy
// Setting, and stores Harvester's additional certificates in a ConfigMap for the pods.
func (a ISOAccess) Prepare(ctx context.Context) (manifests.Source, error) {
	status := a.State.Plan.Status
	if !a.State.Checkpoint.Stream {
		return manifests.Source{Claim: status.ISOImageID}, nil
	}
	source := manifests.Source{URL: status.Version.URL}
	proxy, err := harvester.SettingValue(ctx, a.Client, "http-proxy")
	if err != nil {
		return source, err
	}
	if proxy != "" && json.Unmarshal([]byte(proxy), &source.Proxy) != nil {
		return source, upgradeplan.InvalidPlan.Errorf("the Setting http-proxy is not valid JSON; correct it and create a new plan")
	}
	ca, err := harvester.SettingValue(ctx, a.Client, "additional-ca")
	if err != nil {
		return source, err
	}
	if source.CA = strings.TrimSpace(ca); source.CA == "" {
		return source, nil
	}
	return source, kube.CreateIfMissing(ctx, a.Client, a.Build.CAConfigMap(source))
}
