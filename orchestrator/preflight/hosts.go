package preflight

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/hostfacts"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// These follow pre-check/v1.x/check.sh in harvester/upgrade-helpers at 8e30bdf.
const (
	// minStateBytes is 15,000,000 of df's blocks (lines 1349-1355).
	minStateBytes = 15_000_000 << 10
	// certificateNotice is how long before its end a certificate is warned of (line 780).
	certificateNotice = 10 * 24 * time.Hour
	labelControlPlane = "node-role.kubernetes.io/control-plane"
)

// onEachHost lets judge add each node's finding to a tally.
func (c *checker) onEachHost(good string, judge func(*tally, host)) Check {
	if !c.options.OnNodes {
		return finding.Skipped(joinClauses(ErrNotOnNodes.Error(), c.advise(ErrNotOnNodes)))
	}
	hosts, err := c.hosts()
	if err != nil {
		return finding.Unreadable(err)
	}
	var t tally
	for _, host := range hosts {
		judge(&t, host)
	}
	return t.check(good)
}

// unread records a host whose Job, or the part of its facts with this error text, gave no answer.
func (h host) unread(t *tally, partError string) bool {
	switch {
	case h.err != nil:
		t.notSeen(h.node.Name, h.err)
	case partError != "":
		t.notSeen(h.node.Name, errors.New(partError))
	default:
		return false
	}
	return true
}

// nodesReachMirror needs no test of its own: a Job that ran has fetched isotool from the mirror.
func (c *checker) nodesReachMirror(context.Context) Check {
	return c.onEachHost("a download from the mirror arrived whole", func(t *tally, h host) {
		if failure, failed := errors.AsType[*nodejob.FetchError](h.err); failed {
			t.fault(Fail, h.node.Name, "says: "+failure.Cause, failure.Next)
		} else if !h.unread(t, "") {
			t.ok()
		}
	})
}

// failsOnTheWayTo returns Fail unless the upgrade is known not to be the one that first brings the
// cluster to the given release. The script runs two of its checks only before that upgrade.
func (c *checker) failsOnTheWayTo(release string) Result {
	before := func(version string) bool { return metadata.CompareVersions(version, release+"-0") < 0 }
	running, _ := c.running() // An unknown version is empty, and counts as a development build.
	target, _ := c.release()
	if !metadata.IsDevVersion(running) && !before(running) || target != nil && before(target.Version()) {
		return Warn
	}
	return Fail
}

var managementFaults = map[hostfacts.Management]string{
	hostfacts.ManagementOld:     "has the management interface in the form of Harvester v1.0 in ",
	hostfacts.ManagementMissing: "has no management interface in ",
	hostfacts.ManagementInvalid: "has invalid YAML in ",
	hostfacts.ManagementNoFile:  "lacks ",
}

// hostNetwork follows check_network_config (lines 1283-1315).
func (c *checker) hostNetwork(context.Context) Check {
	return c.onEachHost(hostfacts.CustomConfig+" and the management interface's settings are in place", func(t *tally, h host) {
		network := h.facts.Network
		if h.unread(t, network.Error) {
			return
		}
		var faults []string
		switch network.CustomConfig {
		case hostfacts.CustomConfig:
		case hostfacts.OldCustomConfig:
			faults = append(faults, "has "+hostfacts.OldCustomConfig+", which must be renamed to "+path.Base(hostfacts.CustomConfig))
		default:
			faults = append(faults, "lacks "+hostfacts.CustomConfig)
		}
		if network.Management != hostfacts.ManagementCurrent {
			faults = append(faults, managementFaults[network.Management]+hostfacts.InstallConfig)
		}
		if len(faults) == 0 {
			t.ok()
			return
		}
		t.fault(c.failsOnTheWayTo("v1.7.0"), h.node.Name, strings.Join(faults, " and "),
			"repair those files, from which an upgrade from v1.6 builds the host's NetworkManager settings; a cluster on v1.7 or later is past that")
	})
}

// hostStatePartition follows check_cos_state_partition_size (lines 1319-1361).
func (c *checker) hostStatePartition(context.Context) Check {
	return c.onEachHost("COS_STATE has at least "+size(minStateBytes), func(t *tally, h host) {
		switch state := h.facts.State; {
		case h.unread(t, state.Error):
		case state.Bytes < minStateBytes:
			t.fault(c.failsOnTheWayTo("v1.8.0"), h.node.Name, fmt.Sprintf("has only %s in COS_STATE", size(state.Bytes)),
				"reinstall those nodes, since the upgrade to v1.8 corrupts the OS image on a COS_STATE of less than "+size(minStateBytes))
		default:
			t.ok()
		}
	})
}

// hostCertificates follows check_certs (lines 739-791), which looks only at the node that it runs on.
func (c *checker) hostCertificates(context.Context) Check {
	const rotate = "restart rke2-server on those nodes, or raise spec.rkeConfig.rotateCertificates.generation of the Cluster fleet-local/local"
	return c.onEachHost("no certificate of RKE2's server expires within 10 days", func(t *tally, h host) {
		certificates := h.facts.Certificates
		if h.unread(t, certificates.Error) {
			return
		}
		var invalid, expiring []string
		for _, file := range certificates.Files {
			if left := time.Until(file.NotAfter); left <= 0 {
				invalid = append(invalid, file.Path)
			} else if left < certificateNotice {
				expiring = append(expiring, file.Path)
			}
		}
		switch {
		case len(invalid) > 0:
			t.fault(Fail, h.node.Name, "has expired or damaged certificates: "+namelist.Join(invalid), rotate)
		case len(expiring) > 0:
			t.fault(Warn, h.node.Name, "has certificates that expire within 10 days: "+namelist.Join(expiring), rotate)
		case len(certificates.Files) > 0:
			t.ok()
		case h.node.Labels[labelControlPlane] == "true":
			t.notSeen(h.node.Name, errors.New("there is no certificate in "+hostfacts.CertificateDir))
		default:
			t.exempt = true // A worker has no such certificates.
		}
	})
}
