# Not from libdaemon.a: the program that faces the network has none of the recorder in it.
sbin_PROGRAMS += lookback-gateway
lookback_gateway_SOURCES = daemon/gateway/main.c daemon/gateway/log.c daemon/api/http.c
lookback_gateway_SOURCES += daemon/gateway/forward.c daemon/gateway/forward.h
lookback_gateway_SOURCES += daemon/gateway/gateway.c daemon/gateway/gateway.h
lookback_gateway_SOURCES += daemon/gateway/metrics.c daemon/gateway/metrics.h
lookback_gateway_SOURCES += daemon/gateway/routes.c daemon/gateway/routes.h
lookback_gateway_SOURCES += daemon/gateway/settings.c daemon/gateway/settings.h
lookback_gateway_SOURCES += daemon/gateway/tcp.c daemon/gateway/tcp.h
lookback_gateway_SOURCES += daemon/gateway/tls.c daemon/gateway/tls.h
lookback_gateway_SOURCES += daemon/gateway/trust.c daemon/gateway/trust.h
lookback_gateway_SOURCES += daemon/gateway/x509.c daemon/gateway/x509.h
lookback_gateway_LDADD = libcommon.a $(JANSSON_LIBS) $(TLS_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS)
