package jobs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const failureLogLines = 15

// Diagnosis says why a Job is broken.
type Diagnosis struct {
	// Reason is one word, such as BackoffLimitExceeded or PodNotStarted.
	Reason  string
	Message string
	// Report is empty unless isotool wrote one.
	Report api.NodeReport
}

// Diagnose explains a broken Job with its pod's report, or else with the last lines of its
// log. Call it before the Job is deleted. After an error the cause is unknown, and the
// caller should try again.
func (r Runner) Diagnose(ctx context.Context, run Run) (Diagnosis, error) {
	if run.State == Stuck {
		cause := cmp.Or(PodProblem(run.Pod), "see the events of the Job")
		return Diagnosis{
			Reason:  "PodNotStarted",
			Message: fmt.Sprintf("the pod of Job %s did not start within %s: %s", run.Job.Name, r.StartDeadline, cause),
		}, nil
	}
	pod, err := r.FinalPod(ctx, run)
	if err != nil {
		return Diagnosis{}, err
	}
	failed := trueCondition(run.Job, batchv1.JobFailed)
	diagnosis := Diagnosis{Reason: failed.Reason, Message: fmt.Sprintf("Job %s: %s", run.Job.Name, cmp.Or(failed.Message, failed.Reason))}
	if diagnosis.Report, _ = DecodeReport[api.NodeReport](pod); diagnosis.Report.Message != "" {
		diagnosis.Message = diagnosis.Report.Message
		return diagnosis, nil
	}
	container, ended := LastTerminated(pod)
	if ended == nil {
		return diagnosis, nil
	}
	lines := r.Logs(ctx, pod, container, failureLogLines)
	if lines == "" {
		lines = strings.TrimSpace(ended.Message)
	}
	if lines != "" {
		diagnosis.Message += "; its last lines:\n" + lines
	}
	return diagnosis, nil
}
