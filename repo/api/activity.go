package api

import "time"

// Activity is the answer of /api/v1/activity: who fetches files, ISOs and blobs from the
// whole server. Every list is bounded, and lasts until the server stops.
type Activity struct {
	// Clients is sorted by address.
	Clients []ClientActivity `json:"clients"`
	// Transfers lists those under way: the stalled first, then the oldest. Running and
	// Stalled count them all, listed or not, and Running includes Stalled.
	Transfers []Transfer `json:"transfers"`
	Running   int        `json:"running"`
	Stalled   int        `json:"stalled"`
	// Recent lists the transfers that ended last, newest first.
	Recent    []Transfer `json:"recent"`
	BytesSent int64      `json:"bytesSent"`
	// Throughput holds the bytes sent in each of the last seconds, oldest first.
	Throughput []int64 `json:"throughput"`
}

// ClientActivity sums up the transfers to one address.
type ClientActivity struct {
	Address string `json:"address"`
	// UserAgent is that of its latest transfer.
	UserAgent string `json:"userAgent"`
	// Running includes Stalled. Done and Cut count the transfers that have ended.
	Running        int       `json:"running"`
	Stalled        int       `json:"stalled"`
	Done           int       `json:"done"`
	Cut            int       `json:"cut"`
	BytesSent      int64     `json:"bytesSent"`
	BytesPerSecond int64     `json:"bytesPerSecond"`
	LastSeen       time.Time `json:"lastSeen"`
}

// TransferState says how a transfer is going, or how it ended.
type TransferState string

// The states of a transfer.
const (
	// TransferRunning: bytes are moving, however slowly.
	TransferRunning TransferState = "running"
	// TransferStalled: the connection is open, but no byte has moved for a while.
	TransferStalled TransferState = "stalled"
	// TransferDone: the last byte has been sent, in the sense of Transfer.Acknowledged.
	TransferDone TransferState = "done"
	// TransferCut: it failed, because the connection or the answer ended before that.
	TransferCut TransferState = "cut"
)

// Transfer is the body of one answer.
type Transfer struct {
	Client string `json:"client"`
	// Name is a file's path in the ISO, an ISO's name, or a blob's repository.
	Name string `json:"name"`
	// Digest is set for a blob.
	Digest string        `json:"digest,omitempty"`
	State  TransferState `json:"state"`
	// Size is that of the range that was asked for.
	Size      int64 `json:"size"`
	BytesSent int64 `json:"bytesSent"`
	// Acknowledged is true if a byte counts as sent once the client's system has acknowledged it.
	// If it is false, the server cannot see that, and counts the bytes that it has written.
	Acknowledged bool `json:"acknowledged"`
	// BytesPerSecond covers the last few seconds, or all of a transfer that has ended.
	BytesPerSecond int64     `json:"bytesPerSecond"`
	Started        time.Time `json:"started"`
	// IdleSeconds is the time since a byte last moved, while the transfer is under way.
	IdleSeconds int `json:"idleSeconds"`
}
