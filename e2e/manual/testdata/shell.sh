# What every server's shell starts with. A page's hidden blocks may use these too.
trap 'echo "exit status $?: $BASH_COMMAND" >&2' ERR
lasting=()

# await COMMAND... stands for a reader who looks again until it works.
await() { until "$@" >/dev/null 2>&1; do sleep 0.1; done; }

# members_up N: that many members are up, and the coordinators among them vote.
members_up() { [ "$(spate member ls | grep -cE '^\S+ +\S+ +(leader|up) ')" = "$1" ]; }

# A reader would see that curl had fetched an error page.
curl() {
	[[ $* == *--fail-with-body* ]] || set -- --fail "$@"
	command curl "$@"
}
