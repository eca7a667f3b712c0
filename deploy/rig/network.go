//go:build cluster

package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// DialContext connects from the control plane's network, which reaches nodes, pods and Services.
// The address must hold an IP or the name "cp", because any other name would be resolved
// outside the cluster.
func (c *Cluster) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "cp" {
		host = ControlPlaneIP
	}
	if net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dial %s: no such host in the cluster", address)
	}
	err = c.onNetwork(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, port))
		return err
	})
	return conn, err
}

// Listen opens a free TCP port on ControlPlaneIP.
func (c *Cluster) Listen() (listener net.Listener, err error) {
	err = c.onNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", ControlPlaneIP+":0")
		return err
	})
	return listener, err
}

// onNetwork calls open in the control plane's network namespace. A socket stays in the namespace
// where it was made, so any goroutine can use it afterwards.
func (c *Cluster) onNetwork(open func() error) error {
	names, err := os.ReadFile(filepath.Join(c.Dir, "run", "netns"))
	if err != nil {
		return err
	}
	controlPlane, _, _ := strings.Cut(string(names), "\n")
	namespace, err := os.Open(filepath.Join("/run/netns", controlPlane))
	if err != nil {
		return err
	}
	defer namespace.Close()

	// The thread must return to its namespace and be unlocked. If it ended, the kernel would
	// send the parent-death signal to every process that it had started.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("entering %s: %w", namespace.Name(), err)
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Errorf("leaving %s: %w", namespace.Name(), err))
		}
	}()
	return open()
}
