// Package manual tests README.md and docs/*.md by running their commands, and
// the Debian package by installing it.
//
// A page's sh blocks run in order, in one bash that stops at the first failure,
// on a throwaway server with no way out to the network. A block whose first line
// is "# on NAME" runs on a server of that name. Such a page starts from bare
// servers; any other finds the cluster of testdata/cluster.sh. All of a page's
// servers share one working directory: a copy of the repository, with the files
// of testdata/files.sh.
//
// A page says the rest in comments, which readers do not see. Each starts a line.
//
//	<!-- not run: REASON -->           the next block is left out
//	<!-- not run "PREFIX": REASON -->  so are its commands that start with PREFIX
//	<!-- keeps running "PREFIX" -->    these get a terminal of their own, and must not end
//	<!-- run: COMMANDS -->             one more block: what the prose asks for, or a check
//	<!-- no cluster -->                the page starts from a bare server
package manual
