package iso

import "fmt"

// refusal says why an image cannot be read, and what to do about it.
type refusal struct {
	kind           error
	detail, advice string
}

func (r *refusal) Error() string { return r.Problem() + "; " + r.advice }
func (r *refusal) Unwrap() error { return r.kind }

// Problem is the message without the advice, for a report that gives its own.
func (r *refusal) Problem() string { return r.kind.Error() + ": " + r.detail }

// Advice is the rest of the message.
func (r *refusal) Advice() string { return r.advice }

func truncated(has, needs int64) error {
	return &refusal{ErrTruncated, fmt.Sprintf("has %d bytes, needs %d", has, needs), "download it again"}
}

// ErrMissingPart marks a split image with a missing or short part.
var ErrMissingPart = fmt.Errorf("%w", ErrTruncated)

// Incomplete refuses a split image. detail names the parts that are missing or short.
func Incomplete(detail string) error {
	return &refusal{ErrMissingPart, detail, "copy every part, whole, into one folder"}
}

// Lettered refuses the first part of an image whose parts end in aa, ab and so on.
func Lettered() error {
	return &refusal{ErrMissingPart, "its parts end in letters, and only numbered ones are read", "rename them to end in .001, .002 and so on, or join them with cat"}
}

func damaged(format string, args ...any) error {
	return &refusal{ErrDamaged, fmt.Sprintf(format, args...), "download it again"}
}

func unsupported(format string, args ...any) error {
	return &refusal{ErrUnsupported, fmt.Sprintf(format, args...), "mount it and give the directory instead"}
}
