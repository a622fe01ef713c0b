# The program that faces the network has none of the recorder in it.
sbin_PROGRAMS += lookback-gateway
lookback_gateway_SOURCES = gateway/main.c
lookback_gateway_LDADD = libcommon.a $(JANSSON_LIBS) $(TLS_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS)

lookback_gateway_SOURCES += gateway/forward.c gateway/forward.h
lookback_gateway_SOURCES += gateway/gateway.c gateway/gateway.h
lookback_gateway_SOURCES += gateway/log.c gateway/log.h
lookback_gateway_SOURCES += gateway/metrics.c gateway/metrics.h
lookback_gateway_SOURCES += gateway/routes.c gateway/routes.h
lookback_gateway_SOURCES += gateway/settings.c gateway/settings.h
lookback_gateway_SOURCES += gateway/tcp.c gateway/tcp.h
lookback_gateway_SOURCES += gateway/tls.c gateway/tls.h
lookback_gateway_SOURCES += gateway/trust.c gateway/trust.h
lookback_gateway_SOURCES += gateway/x509.c gateway/x509.h
