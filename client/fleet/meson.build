# What the unit tests link, and what only profctl does.
fleet_library_sources = files('backlog.c', 'metrics.c', 'scraped-profile.c', 'series.c')
fleet_program_sources = files(
  'access.c', 'bookmark.c', 'destination.c', 'pusher.c', 'pyroscope.c', 'scrape-server.c', 'scrape.c', 'token.c',
)
