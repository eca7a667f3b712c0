package upgradeplan

import "fmt"

// FailureReason starts the Progressing message of a failed plan.
type FailureReason string

// The reasons for which a plan fails. docs/upgrade-plan.md says what to do about each.
const (
	ConcurrentUpgrade    FailureReason = ReasonConcurrentUpgradeBlocked
	InvalidPlan          FailureReason = "InvalidPlan"
	PreflightUnanswered  FailureReason = "PreflightUnanswered"
	CertificatesExpiring FailureReason = "CertificatesExpiring"
	ISODownloadFailed    FailureReason = "ISODownloadFailed"
	ISOUnreadable        FailureReason = "ISOUnreadable"
	ChecksumMismatch     FailureReason = "ChecksumMismatch"
	NotEligible          FailureReason = "NotEligible"
	InsufficientDisk     FailureReason = "InsufficientDisk"
	ImageUnavailable     FailureReason = "ImageUnavailable"
	ImagePreloadFailed   FailureReason = "ImagePreloadFailed"
	ClusterUpgradeFailed FailureReason = "ClusterUpgradeFailed"
	NodeUpgradeFailed    FailureReason = "NodeUpgradeFailed"
	InertUpgradeLost     FailureReason = "InertUpgradeLost"
	ImageCleanupFailed   FailureReason = "ImageCleanupFailed"
)

// Failure is an error that ends a plan; every other error is retried.
type Failure struct {
	Reason  FailureReason
	Message string
}

func (f *Failure) Error() string { return string(f.Reason) + ": " + f.Message }

// Errorf returns a *Failure with this reason.
func (r FailureReason) Errorf(format string, args ...any) error {
	return &Failure{Reason: r, Message: fmt.Sprintf(format, args...)}
}
