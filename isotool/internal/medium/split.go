package medium

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// maxNamedParts bounds the faulty parts that one message names.
const maxNamedParts = 5

// openFiles opens the file or device at path. If that is one part of a split ISO, it opens them all.
func openFiles(path string) (*fileSet, error) {
	h, err := localfile.OpenHandle(path)
	if err != nil {
		return nil, err
	}
	alone := &fileSet{}
	alone.add(h)
	if _, number := splitfile.Cut(path); number == "" || h.IsDevice() {
		return alone, nil
	}
	_, namedAsPart := splitfile.ISOName(path)
	if volume, err := readHead(alone); err == nil && volume.Size <= h.Size && !namedAsPart {
		return alone, nil
	}
	parts := splitfile.Parts(FirstPart(path))
	if len(parts) == 1 && !namedAsPart && !iso.HasSignature(h.File) {
		return alone, nil
	}
	_ = alone.release() // It was only read.
	set := &fileSet{}
	if err := set.addParts(parts); err != nil {
		return nil, errors.Join(err, set.release())
	}
	return set, nil
}

// FirstPart goes back from any part to the one that begins the ISO, or as far as there are parts.
func FirstPart(path string) string {
	for !HasSignature(path) && sizeOf(splitfile.Previous(path)) >= 0 {
		path = splitfile.Previous(path)
	}
	return path
}

// HasSignature reports whether the regular file at path begins as an ISO does.
func HasSignature(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return iso.HasSignature(file)
}

// sizeOf is -1 if there is no regular file at path.
func sizeOf(path string) int64 {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return -1
}

func readHead(set *fileSet) (*iso.Volume, error) {
	head, err := io.ReadAll(io.NewSectionReader(rangefile.ReaderAt(set.readFull), 0, min(set.size(), iso.HeadSize)))
	if err != nil {
		return nil, err
	}
	return iso.ParseHead(head)
}

// addParts opens as many of the consecutive paths as belong to the ISO, and checks that it lacks none.
func (s *fileSet) addParts(paths []string) error {
	var volume *iso.Volume
	var partSize int64
	for i, path := range paths {
		// Padding may follow the volume, but only after a part that is full.
		if volume != nil && s.size() >= volume.Size && (s.files[i-1].Size < partSize-1 || HasSignature(path)) {
			break
		}
		h, err := localfile.OpenHandle(path)
		if err != nil {
			return fmt.Errorf("part %s: %w", filepath.Base(path), readerr.WithoutPath(err))
		}
		s.add(h)
		partSize = max(partSize, h.Size)
		if volume == nil && (s.size() >= iso.HeadSize || i == len(paths)-1) {
			if volume, err = readHead(s); err != nil {
				return explainStart(paths, err)
			}
		}
	}
	needs := volume.Size
	// The published checksum covers the padding, so a length that no mastering tool leaves counts as short.
	if s.size() > needs && s.size()%(iso.FileRounding/2) != 0 {
		needs = iso.RoundedSize(needs)
	}
	if s.size() >= needs && s.evenlySplit(partSize) {
		return nil
	}
	return iso.Incomplete(s.describeFaults(partSize, needs))
}

// explainStart says why the parts do not begin as an ISO does.
func explainStart(paths []string, err error) error {
	first, previous := paths[0], splitfile.Previous(paths[0])
	_, number := splitfile.Cut(first)
	switch {
	case !errors.Is(err, iso.ErrNotISO):
		return err
	case len(paths) > 1 && sizeOf(first) < sizeOf(paths[1]):
		return iso.Incomplete(describeShort(first, sizeOf(first), sizeOf(paths[1])))
	case previous == "", len(paths) == 1 && strings.TrimLeft(number, "0") == "1":
		return err
	}
	return iso.Incomplete(fmt.Sprintf("part %s is missing, or else %s is damaged", filepath.Base(previous), filepath.Base(first)))
}

// evenlySplit reports whether all parts but the last have one size. Padding can hide a short part
// from the total, and every byte after it would be misplaced.
func (s *fileSet) evenlySplit(partSize int64) bool {
	var slack int64
	if s.size()%iso.SectorSize == 0 {
		slack = int64(len(s.files) - 1) // `split -n` spreads a remainder over the parts.
	}
	for _, h := range s.files[:len(s.files)-1] {
		if h.Size < partSize-slack {
			return false
		}
	}
	return true
}

// describeFaults names the parts that are missing or short, looking past any gap.
func (s *fileSet) describeFaults(partSize, total int64) string {
	first, next := s.files[0], splitfile.Next(s.files[len(s.files)-1].Path)
	if len(s.files) == 1 && sizeOf(splitfile.Next(next)) < 0 {
		return fmt.Sprintf("part %s is missing, or else %s is short: it has %d of the ISO's %d bytes",
			filepath.Base(next), filepath.Base(first.Path), first.Size, total)
	}
	var faults []string
	path := first.Path
	for start := int64(0); start < total; start, path = start+partSize, splitfile.Next(path) {
		size, needs := sizeOf(path), min(partSize, total-start)
		if sizeOf(splitfile.Next(path)) >= 0 {
			needs = partSize
		}
		switch {
		case size >= needs:
		case len(faults) == maxNamedParts:
			return strings.Join(faults, ", ") + ", and more"
		case size < 0:
			faults = append(faults, "part "+filepath.Base(path)+" is missing")
		default:
			faults = append(faults, describeShort(path, size, needs))
		}
	}
	if len(s.files) == 2 && first.Size > s.files[1].Size {
		// No other part shows what size the first should have.
		faults = append(faults, "or else "+filepath.Base(first.Path)+" is short")
	}
	if len(faults) == 0 {
		return "its parts differ in size"
	}
	return strings.Join(faults, ", ")
}

func describeShort(path string, has, needs int64) string {
	return fmt.Sprintf("part %s is short (%d of %d bytes)", filepath.Base(path), has, needs)
}
