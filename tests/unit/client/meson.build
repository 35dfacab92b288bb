uses = client_folders
tests = {
  'comparison': [],
  'timeline': [],
  'rendering': [],
  'series': [],
  'backlog': [],
  'scraped-profile': [],
  'view': [],
}
