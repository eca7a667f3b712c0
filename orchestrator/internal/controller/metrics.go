package controller

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const scrapeTimeout = 2 * time.Second

var (
	planInfo = prometheus.NewDesc("upgrade_manager_plan_info",
		"The current plan, its phase and its versions. Always 1.", []string{"plan", "phase", "from", "to"}, nil)
	phaseDuration = prometheus.NewDesc("upgrade_manager_phase_duration_seconds",
		"Time that the current plan has spent in each phase that it has reached.", []string{"phase"}, nil)
	nodeStates = prometheus.NewDesc("upgrade_manager_nodes",
		"Nodes of the current plan in each state.", []string{"state"}, nil)
)

// NewCollector returns the metrics of the current plan. They are derived from its status at
// each scrape, so they survive a restart of the manager and their labels stay bounded.
func NewCollector(plans client.Reader) prometheus.Collector { return planCollector{plans: plans} }

type planCollector struct{ plans client.Reader }

func (planCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- planInfo
	descriptions <- phaseDuration
	descriptions <- nodeStates
}

func (c planCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var plans upgradeplan.List
	// A replica that does not lead has no cache of plans, and so reports none.
	if c.plans.List(ctx, &plans) != nil || len(plans.Items) == 0 {
		return
	}
	summary := plans.Current().Summarize(time.Now())
	gauge := func(description *prometheus.Desc, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	gauge(planInfo, 1, summary.Name, string(summary.Phase), summary.From, summary.To)
	for _, stage := range summary.Stages {
		if stage.State != upgradeplan.StagePending {
			gauge(phaseDuration, stage.Seconds, stage.Name)
		}
	}
	counts := map[upgradeplan.NodeState]int64{}
	for _, node := range summary.Nodes {
		counts[node.State]++
	}
	for state, count := range counts {
		gauge(nodeStates, count, string(state))
	}
}
