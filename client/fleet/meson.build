sources = files(
  'access.c',
  'backlog.c',
  'bookmark.c',
  'destination.c',
  'metrics.c',
  'pusher.c',
  'pyroscope.c',
  'scrape-server.c',
  'scrape.c',
  'scraped-profile.c',
  'series.c',
  'token.c',
)
uses = ['client/analysis', 'client/connection', 'client/formats', 'common']
libraries = [libcurl]
