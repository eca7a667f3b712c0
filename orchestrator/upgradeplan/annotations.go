package upgradeplan

import (
	"fmt"
	"strconv"
)

// Prefix starts the name of every label, annotation and finalizer of this API.
const Prefix = "management.harvesterhci.io/"

// Finalizer keeps a deleted plan in the cluster until its teardown has run.
const Finalizer = Prefix + "upgradeplan-cleanup"

// The annotations that a user may set on a plan.
const (
	AnnotationSkipWebhook        = Prefix + "skip-webhook"
	AnnotationSkipCheck          = Prefix + "skip-check"
	AnnotationSkipDetachedVolume = Prefix + "skip-single-replica-detached-vol"
	AnnotationAllowDeletion      = Prefix + "allow-deletion"
	AnnotationSkipDiskCheck      = Prefix + "skip-garbage-collection-threshold-check"
	AnnotationSkipRebootCheck    = Prefix + "skip-reboot-check"
	AnnotationMinCertDays        = Prefix + "min-certs-expiration-in-day"
	AnnotationToolkitImage       = Prefix + "upgrade-toolkit-image"
	AnnotationISOSource          = Prefix + "iso-source"
	AnnotationPayload            = Prefix + "payload"
	// AnnotationResume asks the controller to retry a halted plan. The controller removes it.
	AnnotationResume = Prefix + "resume"
)

// Payload names the image whose scripts upgrade the cluster and the nodes.
type Payload string

// The payload profiles.
const (
	// PayloadToolkit is rancher/harvester-upgrade-toolkit, which comes from a registry.
	PayloadToolkit Payload = "toolkit"
	// PayloadISO is rancher/harvester-upgrade, which is in the ISO.
	PayloadISO Payload = "iso"
)

// Valid reports whether the profile exists.
func (p Payload) Valid() bool { return p == PayloadToolkit || p == PayloadISO }

// The values of AnnotationISOSource.
const (
	SourceDownload = "download"
	SourceStream   = "stream"
)

const defaultMinCertDays = 7

// Options holds the annotations that take a value, parsed.
type Options struct {
	SkipDiskCheck bool
	MinCertDays   int
	Stream        bool
	// Payload is empty when the plan leaves the choice to the manager.
	Payload Payload
}

// Marked reports whether the annotation is set to "true".
func (p *UpgradePlan) Marked(annotation string) bool { return p.Annotations[annotation] == "true" }

// Options parses the plan's annotations.
func (p *UpgradePlan) Options() (Options, error) {
	options := Options{MinCertDays: defaultMinCertDays}
	invalid := func(annotation, want string) (Options, error) {
		return Options{}, fmt.Errorf("annotation %s is %q; it must be %s", annotation, p.Annotations[annotation], want)
	}
	var err error
	if text, set := p.Annotations[AnnotationSkipDiskCheck]; set {
		if options.SkipDiskCheck, err = strconv.ParseBool(text); err != nil {
			return invalid(AnnotationSkipDiskCheck, "true or false")
		}
	}
	if text, set := p.Annotations[AnnotationMinCertDays]; set {
		if options.MinCertDays, err = strconv.Atoi(text); err != nil || options.MinCertDays < 1 {
			return invalid(AnnotationMinCertDays, "a whole number above 0")
		}
	}
	if text, set := p.Annotations[AnnotationPayload]; set {
		if options.Payload = Payload(text); !options.Payload.Valid() {
			return invalid(AnnotationPayload, "toolkit or iso")
		}
	}
	source, set := p.Annotations[AnnotationISOSource]
	if set && source != SourceDownload && source != SourceStream {
		return invalid(AnnotationISOSource, "download or stream")
	}
	options.Stream = source == SourceStream
	if options.Stream && p.Spec.ImageName() != "" {
		return invalid(AnnotationISOSource, "download, since spec.image has no URL to stream from")
	}
	return options, nil
}
