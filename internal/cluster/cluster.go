// Package cluster has the words that every part of Spate uses for the servers
// and the people in a cluster.
package cluster

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// MemberID identifies a coordinator or a node. It is random for each data
// directory, so a wiped server joins as a new member.
type MemberID string

// NewMemberID returns an ID that no other member has.
func NewMemberID() MemberID { return MemberID(strings.ToLower(rand.Text()[:16])) }

// IDC names a data centre. Traffic inside one is free; traffic into it is not.
type IDC string

// Role is what a token or a certificate entitles its holder to be.
type Role string

// The four roles. Only the first two appear in certificates.
const (
	Coordinator Role = "coordinator"
	Node        Role = "node"
	Publisher   Role = "publisher"
	Admin       Role = "admin"
)

// ParseRole accepts the name of a role.
func ParseRole(s string) (Role, error) {
	switch r := Role(strings.ToLower(s)); r {
	case Coordinator, Node, Publisher, Admin:
		return r, nil
	}
	return "", fmt.Errorf("unknown role %q: use coordinator, node, publisher or admin", s)
}

// Joins reports whether tokens of this role are for joining the cluster.
func (r Role) Joins() bool { return r == Coordinator || r == Node }

// Seq counts the catalog's changes. It only grows, also across a restore.
type Seq uint64

// ContentID identifies one upload, and then the version that it becomes. It is
// the Seq at which the upload began.
type ContentID uint64

// Version is a version's number within its release, from 1. Zero stands for
// none, or in a request for the live one.
type Version uint64
