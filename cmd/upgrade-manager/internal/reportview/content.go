package reportview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

type fact struct{ label, value string }

// section is a table, followed by lines of prose.
type section struct {
	title  string
	header []string
	rows   [][]string
	lines  []string
}

func facts(r upgradeplan.Report) []fact {
	outcome := string(r.Outcome)
	if r.Phase != "" && !r.Phase.Terminal() {
		outcome += " in phase " + string(r.Phase)
	}
	if r.Deleted {
		outcome += "; the plan has been deleted"
	}
	var release, image, namesakes string
	if r.Release != nil {
		release = fmt.Sprintf("%s, Kubernetes %s, Rancher %s", r.Release.OS, r.Release.Kubernetes, r.Release.Rancher)
	}
	if r.ISO.Image != "" {
		image = "VirtualMachineImage " + r.ISO.Image
	}
	for _, uid := range r.Namesakes {
		namesakes += "upgrade-manager report " + string(uid) + "\n"
	}
	all := []fact{
		{"Plan", r.Plan},
		{"Outcome", outcome},
		{"Waiting for", r.WaitingFor},
		{"Cause", r.Failure},
		{"Left undone", strings.Join(r.Notes, "\n")},
		{"Upgrade", cmp.Or(r.From, "?") + " to " + cmp.Or(r.To, "?")},
		{"Release", release},
		{"ISO", cmp.Or(r.ISO.URL, image)},
		{"SHA-512", checksum(r.ISO)},
		{"Payload", strings.TrimSuffix(string(r.Payload)+", "+r.PayloadImage, ", ")},
		{"Manager", strings.Join(r.Managers, ", ")},
		{"Started", clock(r.Started)},
		{"Ended", clock(r.Ended)},
		{"Time", duration(r.Interval)},
		{"Loaded", size(r.BytesLoaded)},
		{"Freed", size(r.BytesFreed)},
		{"Same name", namesakes},
	}
	return slices.DeleteFunc(all, func(f fact) bool { return f.value == "" || f.value == unknown })
}

func checksum(iso upgradeplan.ISOReport) string {
	switch {
	case iso.SHA512 == "" && iso.ExpectedSHA512 == "":
		return ""
	case iso.SHA512 == "":
		return iso.ExpectedSHA512 + " (expected, not confirmed)"
	case iso.SHA512 == iso.ExpectedSHA512:
		return iso.SHA512 + " (matches the Version's)"
	case iso.ExpectedSHA512 != "":
		return iso.SHA512 + " (the Version gave " + iso.ExpectedSHA512 + ")"
	case iso.Image != "":
		return iso.SHA512
	}
	return iso.SHA512 + " (not verified, since the Version gave none)"
}

func sections(r upgradeplan.Report) []section {
	all := []section{phases(r), nodes(r), vms(r), history(r), checks(r), {title: "Not recorded", lines: r.NotRecorded}}
	return slices.DeleteFunc(all, func(s section) bool { return len(s.rows)+len(s.lines) == 0 })
}

func phases(r upgradeplan.Report) section {
	s := section{title: "Phases", header: []string{"Phase", "State", "Started", "Time"}}
	for _, stage := range r.Stages {
		s.rows = append(s.rows, []string{stage.Name, string(stage.State), clock(stage.Started), duration(stage.Interval)})
	}
	return s
}

func nodes(r upgradeplan.Report) section {
	s := section{title: "Nodes", header: []string{"Node", "State", "Preload", "Loaded", "Upgrade", "Pre-drain", "Drain", "Post-drain", "Reboot", "Cleanup", "Freed"}}
	for _, n := range r.Nodes {
		s.rows = append(s.rows, []string{
			n.Name, string(n.State), duration(n.Preload), size(n.BytesLoaded), duration(n.Upgrade),
			duration(n.PreDrain), duration(n.Drain), duration(n.PostDrain), duration(n.Reboot), duration(n.Cleanup), size(n.BytesFreed),
		})
	}
	return s
}

func vms(r upgradeplan.Report) section {
	s := section{title: "VMs stopped", header: []string{"VM", "Node", "Restored"}}
	for _, vm := range r.VMs {
		restored := "not seen running"
		if !vm.SeenRunning.IsZero() {
			restored = "seen running at " + clock(vm.SeenRunning)
		} else if vm.Restored {
			restored = "running now"
		}
		s.rows = append(s.rows, []string{vm.Name, vm.Node, restored})
	}
	if len(r.VMs) == 0 {
		s.lines = []string{"None is recorded."}
	}
	return s
}

func history(r upgradeplan.Report) section {
	s := section{title: "Retries, pauses and failures", header: []string{"Time", "What", "Node", "Detail"}}
	for _, incident := range r.History {
		detail, rest, _ := strings.Cut(incident.Message, "\n")
		if rest != "" {
			detail += " ... " + rest[strings.LastIndexByte(rest, '\n')+1:]
		}
		if incident.Pod != "" {
			detail = strings.TrimSuffix("pod "+incident.Pod+": "+detail, ": ")
			s.lines = []string{"To read the logs of the attempts: upgrade-manager report " + reference(r) + " --logs"}
		}
		s.rows = append(s.rows, []string{clock(incident.Time), string(incident.Kind), cmp.Or(incident.Node, unknown), cmp.Or(detail, unknown)})
	}
	if len(r.History) == 0 {
		s.lines = []string{"None is recorded."}
	}
	return s
}

// reference is the UID of a deleted plan whose name another plan has had.
func reference(r upgradeplan.Report) string {
	if r.Deleted && len(r.Namesakes) > 0 {
		return string(r.UID)
	}
	return r.Plan
}

func checks(r upgradeplan.Report) section {
	s := section{title: "Checks at the start", header: []string{"Check", "Result", "Message"}}
	for _, check := range r.Checks {
		s.rows = append(s.rows, []string{check.ID, check.Result, check.Message})
	}
	return s
}

// unknown stands for what has not happened, or was not recorded.
const unknown = "-"

func clock(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return t.UTC().Format(time.RFC3339)
}

func duration(interval upgradeplan.Interval) string {
	if interval.Seconds == nil {
		return unknown
	}
	return (time.Duration(*interval.Seconds) * time.Second).String()
}

func size(bytes *int64) string {
	if bytes == nil {
		return unknown
	}
	return cli.Bytes(*bytes)
}
