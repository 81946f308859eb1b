# The cluster that a page's examples take for granted.
spate coordinator --data /tmp/c1 --name c1 --advertise 127.0.0.1 --public-url http://cdn.example:8080 \
	--ftp 127.0.0.1:2121 --log-level warn &
await test -e /tmp/c1/admin.token
TOKEN=$(cat /tmp/c1/admin.token)
export TOKEN SPATE_TOKEN=$TOKEN
spate login "$TOKEN"
spate node --data /tmp/gz1 --name gz1 --join "$(spate token create --role node)" \
	--idc guangzhou --carrier telecom --region CN-GD --log-level warn &
await members_up 2
spate put client.zip games/
