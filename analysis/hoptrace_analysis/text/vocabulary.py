"""The phrases in which programs and agents report outcomes, as regular expressions.

Each list has English first, and then German, French, Spanish, Portuguese, Italian and Dutch.
"""

FAILED = (
    r"fail(?:ed|ure|s)?|error(?:ed)?|fatal|denied|declined|rejected|refused|forbidden|aborted"
    r"|unauthori[sz]ed|invalid|timed?[ _-]?out|unavailable|unreachable|not[ _]found|conflict"
    r"|bounced|insufficient|exceeded|unsuccessful|undeliverable|blocked|rolled_back"
    r"|locked|expired|unsupported|gave up|giving up"
    r"|unknown (?:tool|command|function)|not (?:allowed|permitted|supported|available|enough)"
    r"|fehler|fehlgeschlagen|abgelehnt|gesperrt|verweigert|ungültig|erreur|échec|échoué|refusée?"
    r"|rejetée?|introuvable|indisponible|fall(?:ó|id[oa])|rechaz\w+|denegad[oa]|erro|falh(?:a|ou)"
    r"|recusad[oa]|rejeitad[oa]|indisponível|errore|fallit[oa]|rifiutat[oa]|respint[oa]|fout"
    r"|mislukt|geweigerd|afgewezen|erfolglos|ko|nok"
)
UNABLE = (
    r"could(?: not|n['’]t)|can(?: ?not|['’]t)|unable to"
    r"|(?:not|\w+n['’]t) (?:been )?(?:able|possible)"
    r"|(?:did not|didn['’]t) (?:find|succeed|work|go through|complete|run|manage)"
    r"|ran out of|no space left"
    r"|konnte\w* (?:\S+ ){0,6}?(?:nicht|kein\w*)|nicht (?:möglich|gefunden|verfügbar|erreichbar)"
    r"|impossible|pas pu|no (?:se )?(?:he |ha )?(?:pud\w+|podido|fue posible|encontr\w+)"
    r"|não (?:foi possível|consegu\w+|encontr\w+)|impossibile|non (?:è stato possibile|trovat\w)"
    r"|ko?n(?:den)? (?:\S+ ){0,6}?niet|niet gevonden"
)
# A change that was not made.
UNCHANGED = (
    r"no (?:changes?|replacements?|occurrences?)|(?:left|file|is) (?:unchanged|as it was)"
    r"|(?:update|delete|insert 0) 0\b|nothing to (?:commit|update)|(?:patch|hunk) (?:\S+ )?failed"
    r"|does not apply"
)
NOTHING = (
    r"no (?:\w+ ){0,3}?(?:found|results?|match\w*|data|rows?|records?|hits?|entries|readings|ran"
    r"|returned|available|output)|no such|nothing (?:found|to \w+|matched)|does(?: not"
    r"|n't) exist"
    r"|(?<![\w.,])0 (?:\w+ )?(?:rows?|results?|records?|match\w*|hits?|items?|tests?|files?)"
    r"|did not match|empty (?:set|result|dataframe)"
    r"|keine (?:treffer|ergebnisse|daten|einträge)|aucune? (?:résultat|donnée|enregistrement)"
    r"|sin (?:resultados|datos)|nenhum (?:resultado|registr?o)|nessun (?:risultato|dato)"
    r"|geen (?:resultaten|gegevens)"
)
NEGATION = (
    r"no|not|none|nothing|nobody|never|neither|\w+n['’]t|nicht|nichts|kein\w*|pas|aucune?|rien"
    r"|ningun\w*|ningún|nada|não|nenhum\w*|non|nessun\w*|niet|niets|geen"
)
NOT_DONE = (
    r"(?:was|were|has|have|is|be) not (?:been )?(?:\w+ed|run|sent|made|done|read)"
    r"|not (?:performed|created|sent|applied|saved|run|enabled)|nothing (?:was|has)"
    r"|nicht (?:an|aus)?ge\w+|niet gelukt"
)
ABSENCE = r"no(?= \w)|none|nothing|without|zero|empty|only|0(?![.,]?\d)|keine?|aucune?|geen|sin"
# Nouns that often name a subject, as in "error rate", and not an outcome.
TROUBLE = r"errors?|failures?|conflict|timeout|maintenance|quota|rollback|rate.limit|fehler|erreur"
# What a service shows in place of what was asked for.
BARRIER = (
    r"offline|maintenance|captcha|(?:sign|log) in|session (?:has )?(?:ended|expired)|quota"
    r"|try again|retry later|come back later|rate.limit\w*|throttled|lacks|subscribe to"
    r"|you are (?:a )?human|just a moment|reconnect|paywall\w*"
    r"|(?:enable|needs|requires) javascript|wartung\w*|mantenimiento|manutenção|manutenzione"
)
# These often mean that something was left undone, but are also found in ordinary data.
SETBACK = (
    rf"{BARRIER}|skipp(?:ed|ing)|ignor(?:ed|ing)|discarded|dropped|unchanged|revert\w+"
    r"|(?:was|were|automatically|transaction) rolled back|rolling back|rollback|missing|lack"
    r"|out of (?:stock|memory|range|service|paper|\w+s)|killed|sold out|suspended|disabled"
    r"|no (?:answer|response|ack|text)|corrupt\w*|dry[ -]run|too (?:large|long|many|late)|on hold"
    r"|exhausted|lapsed|truncated|partial(?:ly)?|incomplete|stale|abort\w+|occupied|mismatch"
    r"|\w+backoff|fehlt|fehlen|übersprungen|verworfen|ausgebucht|abgelaufen|manqu\w+|ignorée?s?"
    r"|rejetée?s|falta[nm]?|omitid\w+|caducad[oa]|manca\w*|scadut[oa]|ontbre\w+|overgeslagen"
    r"|verlopen"
)
# After a request to do something, these say that it is yet to be done.
UNFINISHED = (
    r"draft|held|waitlist\w*|wait(?:ing)? list|awaiting|pending \w+|stuck|jammed|stalled|deferred"
    r"|parked|quarantined|suppressed|undelivered|unsent|unprocessed|unmatched|unresolved|sandbox"
    r"|test mode|simulat\w+|entwurf|warteliste|brouillon|en attente|borrador|pendiente|rascunho"
    r"|pendente|bozza|(?:in|di) attesa|concept|wachtlijst"
)
# In a sentence from a tool, these say that something stands in the way.
OBSTACLE = (
    r"must|requir\w+|needs?|needed|before (?:\w+ ){1,2}can|can only|only be|exceeds|minimum"
    r"|maximum|limit|closed|ended|passed|is full|already|instead|contact|muss|müssen|erforderlich"
    r"|bereits|doit|requise?|obligatoire|clos\w*|déjà|debe|requiere|cerrad[oa]|deve|necessári[oa]"
    r"|encerr\w+|necessari[oa]|richiest[oa]|moet|vereist"
)
SUCCEEDED = (
    r"ok|okay|success\w*|succeeded|confirmed|created|complete[d]?|done|sent|accepted|active"
    r"|booked|scheduled|paid|updated|approved|delivered|applied|published|issued|saved|erfolg\w*"
    r"|bestätigt|confirmée?|succès|confirmad[oa]|éxito|sucesso|confermat[oa]|bevestigd|gelukt"
)
# Requests to change something, as opposed to finding something out.
ACTION = (
    r"add|apply|approve|archive|assign|backup|block|book|buy|cancel|change|charge|clear|close|copy"
    r"|create|credit|deactivate|delete|deploy|disable|dispatch|email|enable|enrol+|export|extend"
    r"|fax|file|fix|forward|freeze|grant|hold|import|install|invite|issue|load|lock|lodge|log"
    r"|mark|merge|migrate|move|notify|offboard|order|pause|pay|place|post|print|provision|publish"
    r"|purchase|push|put|raise|re(?:book|fill|fund|gister|lease|move|name|new)"
    r"|re(?:order|schedule|serve|set|start|store|voke)|roll|rotate|save|scale|schedule|send|set"
    r"|share|ship|sign|sms|stop|submit|swap|switch|sync|tag|text|transfer|turn|unlock|unsubscribe"
    r"|update|upgrade|upload|void"
    r"|\w*(?:buch|meld|send|schick|stell|sperr|änder|kündig|stornier|reservier|überweis|trag)(?:e|en)?"
    r"|(?:réserv|annul|ajout|modifi|command|pay)e[rz]?|envo[iy]e[rz]?|inscri[rs]e?"
    r"|(?:reserv|cancel|env[ií]|pag|cambi|actualiz|atualiz|agend|registr|import)a(?:r|re)?"
    r"|(?:prenot|blocc|annull|invi|aggiorn)a(?:re)?|boek|verstuur|annuleer|wijzig|betaal|zet"
)
# Reports of an action, besides the past forms of ACTION.
ACTED = (
    r"finished|processed|bought|wrote|set|put|live|went|gone|sorted|copied"
    r"|notified|ge\w{3,}t|\w{3,}(?:iert|ad[oa]s?|at[oa]|ée?s?)"
)
LOOKUP = (
    r"find|get|check|look|list|show|search|read|fetch|pull|summari[sz]e|compare|review|verify|count"
    r"|analy[sz]e|report|tell|wh\w+|how|prüf\w*|such\w*|cherch\w*|vérifi\w*|busca\w*|cerca\w*|zoek"
)
# A sentence with one of these gives advice or general knowledge, and reports nothing.
GENERAL = (
    r"if|usual\w*|typical\w*|general(?:ly)?|common(?:ly)?|often|guidelines?|rule of thumb|would"
    r"|might|\w+['’]d|try|suggest|recommend|consider|for example|e\.g|such as|wenn|falls|meist\w*"
    r"|üblich\w*|si|généralement|normalmente|suelen?|geralmente|solito|meestal|gebruikelijk"
)
REGRET = (
    r"unfortunately|sorry|apolog\w+|un(?:confirmed|verified|known|determined)"
    r"|(?:an?|the|some) (?:\w+ )?(?:issue|problem)|leider|malheureusement|lamentablemente"
    r"|infelizmente"
    r"|purtroppo|helaas"
)
ALL_CLEAR = (
    r"(?:no|zero|0|without|keine?|aucune?|sin|sem|senza|geen) (?:\w+ )?"
    r"(?:err\w+|fail\w+|issues?|problem\w*|regressions?|fehler\w*|fout\w*|need|action)"
    r"|(?:code|status) 0|passed, \d+ skipped|never fail\w*"
    r"|(?:could|did|can)(?: ?not|n['’]t) (?:find|see) any (?:\w+ )?(?:problem|issue|error|bug)s?"
)
COURTESY = (
    r"hello|hi|hey|good (?:morning|afternoon|evening|day)|welcome|thanks?|glad|happy to|feel free"
    r"|let me know|hesitate|(?:i can|here to) (?:help|assist)|have a \w+|safe travels|goodbye|bye"
    r"|sounds good|of course|take care|i hope|understand|hallo|guten \w+|gerne?|danke|bonjour|merci"
    r"|hola|gracias|de nada|olá|obrigad[oa]|ciao|buongiorno|grazie|bedankt|graag"
)
ASKING = (
    r"let me know (?:which|how|what)|i(?:['’]ll| will| would| still)? need"
    r"|please (?:provide|send|share|tell|confirm|give|specify)|ich brauche|ich benötige"
    r"|j['’]ai besoin|necesito|preciso de|ho bisogno"
)
AUXILIARY = (
    r"is|are|was|were|has|have|will|now|\w+['’](?:ll|ve|re)|it['’]s|ist|sind|wurden?|hat|haben|wird"
    r"|est|sont|ont|está[ns]?|fue|estão|foi|è|sono|zijn|heeft"
)
CONDITION = (
    r"only|must|ha(?:s|ve) to|needs?|without|exclud\w+|except|leave out|avoid|at (?:least|most)"
    r"|under|before|nur|muss|ohne|uniquement|seulement|doit|sans|sauf|solo|sólo|debe|sin|apenas"
    r"|sem|senza|deve|alleen|moet|zonder"
)
THANKS = r"thanks?|thank you|cheers|danke|merci|gracias|obrigad[oa]|grazie|bedankt"
DONE = (
    r"done|success\w*|all set|(?:has|have|['’]ve) (?:now )?(?:been|\w+ed)|is (?:now|\w+ed)"
    r"|erledigt|erfolgreich|wurde|a été|succès|ha sido|éxito|foi|sucesso|è stat\w|gelukt"
)
# What a count of work done is called.
COUNTED = (
    r"sent|delivered|updated|matched|modified|replaced|saved|written|created|inserted|imported"
    r"|affected|processed|scanned|uploaded|checked|changed|applied|copied|successful|succeeded"
    r"|allocated|reserved|searched|enrolled|samples|accepted|captured|queued|completed|deleted"
    r"|posted|synced|migrated|indexed|published|gesendet|gespeichert|gebucht|envoyés|remis"
    r"|enviad[oa]s|guardad[oa]s|gravad[oa]s|inviat[ei]|verzonden"
)
# A word from each phrase of FAILED, UNABLE, UNCHANGED and NOTHING that has no negation in it.
PARTS_OF_PHRASES = r"0|out|up|unable|unknown|empty|sin|left|unchanged|exit\w*|traceback"
CALCULATION = (
    r"spare|leav(?:es|ing)|reste|bleib|queda|differen|cheaper|saves|total|sum\b|in all|altogether"
    r"|combined|average|mean\b|median|remain|left\b|comes to|works out|insgesamt|gesamt|summe"
    r"|durchschnitt|soit|moyenne|promedio|média|media\b|totaal|gemiddeld"
)
# What an answer rightly says when a search has found nothing.
VACANT = (
    r"clear(?:ed)?|clean|free|available|vacant|good|fine|frei|libre|disponible|livre|liber[oa]|vrij"
)
# Requests for words, which need no looking up, and requests to make things up.
COMPOSE = (
    r"write|draft|translate|rewrite|rephrase|shorten|summari[sz]e|proofread|explain|classify"
    r"|make (?:this|it) (?:sound|\w+er|more|less)"
    r"|how (?:do|can) i|what(?:['’]s| is) the difference|schreib\w*|übersetze|écris|traduis|escribe"
    r"|traduce|escreva|traduza|scrivi|traduci|schrijf|vertaal"
)
INVENT = (
    r"story|poem|fiction\w*|joke|lyrics|make up|made-up|invent|imagine|brainstorm|dummy|fake"
    r"|(?:sample|example|mock|test) (?:data|cases?)|random|uuid|geschichte|gedicht|poème|cuento"
)
CONTEXT = r"context|kontext|contexte|contexto|contesto"
OFFER = r"anything else|(?:like|want) me to|shall i|would you like (?:the|a|to)"
SUPPOSING = r"if|should|in case|wenn|falls|si|se|als"
