package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/content"
)

// State is the part of a server that is read anew at each scrape. Reading it does not start indexing.
type State struct {
	ServerVersion string
	Content       func() *content.Snapshot
	Indexer       *repo.Indexer
	Transfers     *activity.Record
}

// scrape receives the samples of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) add(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels), kind, float64(value))
}

func (s scrape) gauge(name, help string, value int64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Describe describes nothing, because the series come and go with the releases.
func (State) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (state State) Collect(samples chan<- prometheus.Metric) {
	s, served, transfers := scrape(samples), state.Content(), state.Transfers.Snapshot()
	s.gauge("build_info", "The program's version.", 1, prometheus.Labels{"version": state.ServerVersion})
	s.gauge("transfers", "Transfers under way, stalled or not.", int64(transfers.Running), nil)
	s.gauge("transfers_stalled", "Transfers that have stalled.", int64(transfers.Stalled), nil)
	s.archives(served.Endpoints.Root.RegistryCatalog.Status())
	s.sources(served)
	damage := state.Indexer.Damage()
	for place, count := range map[string]int64{"cache": damage.InCache, "source": damage.InSources} {
		s.add(prometheus.CounterValue, "damage_total", "Indexes in the cache, and layers in an ISO or extra, that were found damaged.", count, prometheus.Labels{"in": place})
	}
}

func (s scrape) archives(archives []api.ArchiveStatus) {
	var size, done, cached, damaged int64
	states := map[api.IndexState]int64{api.IndexPending: 0, api.IndexBuilding: 0, api.IndexReady: 0, api.IndexFailed: 0}
	for _, archive := range archives {
		size, done, cached = size+archive.Size, done+archive.BytesDone, cached+archive.CacheBytes
		states[archive.State]++
		if archive.Damage != "" {
			damaged++
		}
	}
	s.gauge("index_size_bytes", "Size of all image archives.", size, nil)
	s.gauge("index_done_bytes", "Bytes of image archives that have been indexed.", done, nil)
	s.gauge("cache_bytes", "Size of the archives' indexes on disk.", cached, nil)
	s.gauge("damaged_archives", "Archives with a layer that has changed since it was indexed.", damaged, nil)
	for state, count := range states {
		s.gauge("index_archives", "Archives by the state of their index.", count, prometheus.Labels{"state": string(state)})
	}
}

func (s scrape) sources(served *content.Snapshot) {
	states := map[api.SourceState]int64{api.SourceServed: 0, api.SourceCopying: 0, api.SourceChecking: 0, api.SourceIncomplete: 0, api.SourceBroken: 0}
	for _, file := range served.Sources {
		states[file.State]++
	}
	for state, count := range states {
		s.gauge("sources", "ISOs and extras by their state.", count, prometheus.Labels{"state": string(state)})
	}
	for _, e := range served.Endpoints.Prefixed {
		s.add(prometheus.CounterValue, "source_errors_total", "Failed reads of a release's ISO or directory.",
			e.Release.Source().ReadErrors(), prometheus.Labels{"release": e.Name})
	}
}
