// Package hostfacts reads from a node's own files what Harvester's pre-check script looks at there.
// It judges nothing, and reports none of the files' content, which includes the cluster's token.
//
// It follows check_network_config, check_cos_state_partition_size and check_certs in
// pre-check/v1.x/check.sh of harvester/upgrade-helpers.
package hostfacts

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// The places that are read, as the node sees them.
const (
	CustomConfig    = "/oem/90_custom.yaml"
	OldCustomConfig = "/oem/99_custom.yaml"
	InstallConfig   = "/oem/harvester.config"
	StateMount      = "/run/initramfs/cos-state"
	CertificateDir  = "/var/lib/rancher/rke2/server/tls"
)

const maxFileSize = 4 << 20

// Facts describes one host. A part whose Error is set could not be read, and says nothing else.
type Facts struct {
	Network      Network      `json:"network"`
	State        State        `json:"statePartition"`
	Certificates Certificates `json:"certificates"`
}

// Network describes the files from which an upgrade rebuilds the host's network settings.
type Network struct {
	// CustomConfig is CustomConfig, OldCustomConfig, or empty if the host has neither.
	CustomConfig string     `json:"customConfig"`
	Management   Management `json:"managementInterface"`
	Error        string     `json:"error,omitempty"`
}

// Management says how InstallConfig describes the management interface.
type Management string

// The forms of the management interface's settings.
const (
	ManagementCurrent Management = "current"
	// ManagementOld is the form that Harvester v1.0 wrote.
	ManagementOld     Management = "old"
	ManagementMissing Management = "missing"
	ManagementNoFile  Management = "no-file"
	ManagementInvalid Management = "invalid"
)

// State describes the file system on COS_STATE, which holds the OS images.
type State struct {
	Bytes int64  `json:"bytes"`
	Error string `json:"error,omitempty"`
}

// Certificates lists the certificates of RKE2's server. A worker has none.
type Certificates struct {
	Files []Certificate `json:"files"`
	Error string        `json:"error,omitempty"`
}

// Certificate is the first certificate of a file. NotAfter is zero if the file holds none.
type Certificate struct {
	Path     string    `json:"path"`
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// Read describes the host whose / is at root.
func Read(root string) Facts {
	var facts Facts
	var err error
	if facts.Network, err = readNetwork(root); err != nil {
		facts.Network = Network{Error: err.Error()}
	}
	if facts.State, err = readState(root); err != nil {
		facts.State = State{Error: err.Error()}
	}
	if facts.Certificates, err = readCertificates(root); err != nil {
		facts.Certificates = Certificates{Error: err.Error()}
	}
	return facts
}

func readNetwork(root string) (Network, error) {
	var network Network
	for _, name := range []string{OldCustomConfig, CustomConfig} {
		if _, err := os.Stat(filepath.Join(root, name)); err == nil {
			network.CustomConfig = name
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Network{}, err
		}
	}
	config, err := readFile(filepath.Join(root, InstallConfig))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		network.Management = ManagementNoFile
	case err != nil:
		return Network{}, err
	default:
		network.Management = managementIn(config)
	}
	return network, nil
}

// managementIn drops the parser's error, because that quotes the file.
func managementIn(file []byte) Management {
	var config struct {
		Install struct {
			Networks yaml.Node `yaml:"networks"`
			// The installer writes the first spelling, and Harvester's manual gives the second.
			Written    yaml.Node `yaml:"managementinterface"`
			Documented yaml.Node `yaml:"management_interface"`
		} `yaml:"install"`
	}
	text, err := textfile.Decode(file)
	switch {
	case err != nil || yaml.Unmarshal([]byte(text), &config) != nil:
		return ManagementInvalid
	case isSet(config.Install.Networks):
		return ManagementOld
	case isSet(config.Install.Written), isSet(config.Install.Documented):
		return ManagementCurrent
	}
	return ManagementMissing
}

func isSet(node yaml.Node) bool {
	return !node.IsZero() && (node.Kind != yaml.ScalarNode || node.Tag != "!!null" && node.Value != "")
}

func readState(root string) (State, error) {
	space, err := diskspace.Of(filepath.Join(root, StateMount))
	return State{Bytes: space.Total}, err
}

func readCertificates(root string) (Certificates, error) {
	found, dir := Certificates{Files: []Certificate{}}, filepath.Join(root, CertificateDir)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, ".crt") {
			return err
		}
		file, err := readFile(filepath.Join(dir, name))
		found.Files = append(found.Files, Certificate{Path: CertificateDir + "/" + name, NotAfter: expiry(file)})
		return err
	})
	return found, err
}

func expiry(file []byte) time.Time {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate.NotAfter
		}
	}
	return time.Time{}
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return textfile.ReadBytes(file, maxFileSize)
}
