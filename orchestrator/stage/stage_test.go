package stage

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

type objects = []fakecluster.Object

func node(name, fields string) fakecluster.Object {
	return fakecluster.Object{Kind: "Node", Key: name, Fields: fields}
}

func running(version string) fakecluster.Object {
	return fakecluster.Object{Kind: "Setting", Key: "server-version", Fields: "value: " + version}
}

var (
	busyUpgrade = fakecluster.Object{Kind: "Upgrade", Key: "harvester-system/by-the-button"}
	newNode     = node("node4", `status: {conditions: [{type: Ready, status: "True"}], nodeInfo: {architecture: amd64}, images: [{names: [`+pauseImage+`]}]}`)
)

func TestStageLoadsEveryNodeWithinItsLimits(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		var progress []string
		c.OnProgress = func(node, activity string) { progress = append(progress, node+": "+activity) }
		report, err := c.Stage(t.Context(), Options{Scope: Scope{Concurrency: 2}, BytesPerSecond: 1000})
		require.NoError(t, err)
		assert.Equal(t, []Result{OK, OK, OK}, results(report))
		assert.Empty(t, report.Warnings)
		assert.Equal(t, 2, c.mostAtOnce)
		assert.Equal(t, allNodes, c.nodesOf("stage"))
		for _, j := range c.ran("stage") {
			assert.Contains(t, j.args, "preload --pin --threshold 90 --limit-rate 1000 --repo "+plainMirror.URL+"/releases/v1.8.0 --host-root / ")
			assert.Contains(t, progress, j.node+": stage: halfway")
		}
		c.assertNothingLeft()
	})
}

func TestDryRunGivesEachNodesBytes(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("measure", "node2", func(o *outcome) { o.measures(api.Disk{Measured: true, Fits: true, Content: 7}) })
		report, err := c.Stage(t.Context(), Options{DryRun: true})
		require.NoError(t, err)
		assert.EqualValues(t, 5*gib, *report.Nodes[0].BytesToFetch)
		assert.EqualValues(t, 7, *report.Nodes[1].BytesToFetch)
		assert.Empty(t, report.NextSteps)
		require.Len(t, c.jobs, 3)
		for _, j := range c.jobs {
			assert.Contains(t, j.args, " --dry-run ")
		}
	})
}

func TestANodeIsLoadedOnlyIfTheReleaseIsKnownToFit(t *testing.T) {
	noRoom := func(content int64) func(*outcome) {
		return func(o *outcome) {
			o.measures(api.Disk{Measured: true, Content: content})
			o.exitCode, o.report.Message = 3, "free 2 GiB"
		}
	}
	for name, test := range map[string]struct {
		measure func(*outcome)
		result  Result
		message string
		err     error
	}{
		"no room":                   {noRoom(gib), Refused, "free 2 GiB", ErrNodesRefused},
		"full, but lacks only pins": {noRoom(0), OK, "stage is done", nil},
		"not measured":              {func(o *outcome) { o.measures(api.Disk{}) }, Failed, "could not be measured", ErrNodesFailed},
		"no log":                    {func(o *outcome) { o.log = "" }, Failed, "holds no result", ErrNodesFailed},
		"no report":                 {func(o *outcome) { o.message = "?" }, Failed, "without a report", ErrNodesFailed},
	} {
		t.Run(name, func(t *testing.T) {
			clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
				c.on("measure", "node1", test.measure)
				report, err := c.Stage(t.Context(), Options{})
				require.ErrorIs(t, err, test.err)
				assert.Equal(t, []Result{test.result, OK, OK}, results(report))
				assert.Contains(t, report.Nodes[0].Message, test.message)
				assert.Equal(t, test.result == OK, slices.Contains(c.nodesOf("stage"), "node1"))
				assert.Equal(t, test.result == OK, report.NextSteps != nil)
			})
		})
	}
}

func TestADiskIsNotFilledWhereImageCollectionIsOff(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.threshold = 100
		_, err := c.Stage(t.Context(), Options{})
		require.NoError(t, err)
		for _, j := range c.jobs {
			assert.Contains(t, j.args, " --threshold 95 ")
		}
	})
}

func TestOneFailedNodeDoesNotStopTheOthers(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*outcome)
		message string
	}{
		"isotool fails":   {func(o *outcome) { o.exitCode, o.report.Message = 1, "containerd is gone" }, "containerd is gone"},
		"isotool crashes": {func(o *outcome) { o.exitCode, o.message = 2, " " }, "exit code 2: last line"},
		"wrong digest":    {func(o *outcome) { o.exitCode, o.message = 100, "it was not run" }, "it was not run"},
	} {
		t.Run(name, func(t *testing.T) {
			clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
				log := "first line\n" + strings.Repeat("more\n", shownLogLines) + "last line"
				c.on("stage", "node1", func(o *outcome) { o.log = log; test.change(o) })
				report, err := c.Stage(t.Context(), Options{Scope: Scope{Concurrency: 1}})
				require.ErrorIs(t, err, ErrNodesFailed)
				assert.Equal(t, []Result{Failed, OK, OK}, results(report))
				failed := report.Nodes[0]
				assert.Contains(t, failed.Message, test.message)
				assert.Equal(t, strings.Repeat("more\n", shownLogLines-1)+"last line", failed.Log)
				assert.Equal(t, log+"\n", string(must(os.ReadFile(failed.LogFile))))
				c.assertNothingLeft()
			})
		})
	}
}

func TestANodeThatCannotRunAJobFails(t *testing.T) {
	for fields, message := range map[string]string{
		`status: {conditions: [{type: Ready, status: Unknown}]}`:  "not Ready",
		`status: {images: [{names: [example.com/a-tenants:v1]}]}`: "no image that a Job can start with",
		`status: {nodeInfo: {architecture: arm64}}`:               "no isotool for linux/arm64",
	} {
		clusterTest(t, plainMirror, objects{node("node2", fields)}, func(t *testing.T, c *cluster) {
			report, err := c.Audit(t.Context(), AuditOptions{})
			require.ErrorIs(t, err, ErrNodesFailed)
			assert.Equal(t, []Result{OK, Failed, OK}, results(report))
			assert.Contains(t, report.Nodes[1].Message, message)
		})
	}
}

func TestAPodThatNeverStartsIsGivenUp(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("stage", "node3", func(o *outcome) { o.waiting = "CreateContainerError" })
		report, _ := c.Stage(t.Context(), Options{})
		assert.Equal(t, []Result{OK, OK, Failed}, results(report))
		assert.Regexp(t, "did not start: .*CreateContainerError", report.Nodes[2].Message)
		c.assertNothingLeft()
	})
}

func TestAnotherImageIsBorrowedIfTheFirstIsGone(t *testing.T) {
	const other = "docker.io/rancher/shell:v1"
	clusterTest(t, plainMirror, objects{node("node1", "status: {images: [{names: ["+other+"]}, {names: ["+pauseImage+"]}]}")}, func(t *testing.T, c *cluster) {
		image := func(j job) string { return j.object.Spec.Template.Spec.Containers[0].Image }
		c.behave = func(j job, o *outcome) {
			if image(j) == pauseImage {
				o.waiting = "ErrImageNeverPull"
			}
		}
		_, err := c.Audit(t.Context(), AuditOptions{Scope: Scope{Nodes: []string{"node1"}}})
		require.NoError(t, err)
		require.Len(t, c.jobs, 2)
		assert.Equal(t, other, image(c.jobs[1]))
	})
}

func TestANodeThatGoesDownDoesNotHoldUpTheRun(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("stage", "node2", func(o *outcome) {
			o.takes = forever
			var down corev1.Node
			assert.NoError(t, c.api.Get(t.Context(), client.ObjectKey{Name: "node2"}, &down))
			down.Status.Conditions[0].Status = corev1.ConditionUnknown
			assert.NoError(t, c.api.Status().Update(t.Context(), &down))
		})
		report, _ := c.Stage(t.Context(), Options{})
		assert.Equal(t, []Result{OK, Failed, OK}, results(report))
		assert.Contains(t, report.Nodes[1].Message, "not Ready")
		c.assertNothingLeft()
	})
}

// A Job must outlast a slow link, and yet end soon after the run that watches it is killed.
func TestASlowJobsDeadlineStaysAFewMinutesAhead(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("stage", "node1", func(o *outcome) { o.takes = 7 * time.Minute })
		time.AfterFunc(6*time.Minute, func() {
			var slow batchv1.Job
			assert.NoError(t, c.api.Get(t.Context(), client.ObjectKeyFromObject(c.ran("stage")[0].object), &slow))
			left := time.Until(slow.CreationTimestamp.Add(time.Duration(*slow.Spec.ActiveDeadlineSeconds) * time.Second))
			assert.InDelta(t, 4.5, left.Minutes(), 0.6)
		})
		_, err := c.Stage(t.Context(), Options{})
		require.NoError(t, err)
	})
}

func TestAnInterruptedRunLeavesNothingAndRunsAgain(t *testing.T) {
	// These fall in the measuring and in the loading.
	for _, after := range []time.Duration{500 * time.Millisecond, 7500 * time.Millisecond} {
		clusterTest(t, guardedMirror, nil, func(t *testing.T, c *cluster) {
			ctx, interrupt := context.WithCancel(t.Context())
			time.AfterFunc(after, interrupt)
			report, err := c.Stage(ctx, Options{})
			require.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, []Result{Failed, Failed, Failed}, results(report))
			c.assertNothingLeft()

			_, err = c.Stage(t.Context(), Options{})
			require.NoError(t, err)
			c.assertNothingLeft()
		})
	}
}

func TestScope(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		_, err := c.Stage(t.Context(), Options{Scope: Scope{Nodes: []string{"node2", "node9"}}})
		require.ErrorContains(t, err, `no node "node9"`)
		assert.Empty(t, c.jobs)

		report, err := c.Stage(t.Context(), Options{Scope: Scope{Nodes: []string{"node2"}}})
		require.NoError(t, err)
		assert.Equal(t, []string{"node2"}, c.nodesOf("stage"))
		require.Len(t, report.Warnings, 1)
		assert.Regexp(t, "not looked at: node1.*node3", report.Warnings[0])
		assert.NotContains(t, stepsText(report), "Press Upgrade")
		assert.Contains(t, stepsText(report), "upgrade-manager stage "+plainMirror.URL+"/releases/v1.8.0\n")
	})
}

func TestANodeThatJoinsMeanwhileIsNotCalledStaged(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("stage", "node1", func(*outcome) { c.add(newNode) })
		report, err := c.Stage(t.Context(), Options{})
		require.ErrorIs(t, err, ErrNodesFailed)
		assert.Equal(t, []Result{OK, OK, OK, Failed}, results(report))
		assert.Empty(t, report.NextSteps)
	})
}

func TestThePasswordReachesTheNodesOnlyInASecret(t *testing.T) {
	inURL := Mirror{CAFile: guardedMirror.CAFile, URL: strings.Replace(guardedMirror.URL, "//", "//stager:s3cret@", 1)}
	for _, mirror := range []Mirror{guardedMirror, inURL} {
		clusterTest(t, mirror, nil, func(t *testing.T, c *cluster) {
			report, err := c.Stage(t.Context(), Options{})
			require.NoError(t, err)
			for _, j := range c.jobs {
				assert.Equal(t, "s3cret", string(j.secret["password"]))
				assert.Contains(t, string(j.secret["ca.pem"]), "BEGIN CERTIFICATE")
				assert.NotContains(t, j.object.String(), "s3cret")
			}
			assert.NotContains(t, stepsText(report), "s3cret")
		})
	}
}

func TestAMirrorThatDoesNotLetUsInIsAMirrorError(t *testing.T) {
	for _, mirror := range []Mirror{{URL: guardedMirror.URL}, {URL: guardedMirror.URL, CAFile: guardedMirror.CAFile}} {
		clusterTest(t, mirror, nil, func(t *testing.T, c *cluster) {
			_, err := c.Stage(t.Context(), Options{})
			assert.ErrorAs(t, err, new(*MirrorError))
			assert.Empty(t, c.jobs)
		})
	}
}
